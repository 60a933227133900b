#include "tests/support/array_files.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "core/arrays/npy.hpp"
#include "core/arrays/user_array.hpp"
#include "tests/support/command.hpp"

namespace ulpfuzz::test {
namespace {

using namespace std::string_literals;

class ArrayFiles : public testing::Test {
 protected:
  using Values = std::vector<double>;

  UserArray opened(const std::string& content, const std::string& array = "") const {
    return UserArray({scratch.write("array", content).string(), array}, "x");
  }

  static Values block_of(const UserArray& array, const Axes& origin, const Axes& shape) {
    Values values(static_cast<std::size_t>(element_count(shape)));
    array.read(origin, {DType::f64, lay_out(shape, {}), reinterpret_cast<std::byte*>(values.data())});
    return values;
  }
  static Values all_of(const UserArray& array) {
    return block_of(array, Axes::zeros(array.shape().rank()), array.shape());
  }

  static std::string counting(std::size_t count) {
    std::vector<float> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0.0F);
    return bytes_of(numbers);
  }

  void expect_refusal(const std::string& content, const std::string& array, const std::string& cause) const {
    try {
      opened(content, array).hash();
      ADD_FAILURE() << "it was read, despite: " << cause;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr(cause));
    }
  }

  Scratch scratch;
};

TEST_F(ArrayFiles, NpyOfEveryVersionTypeAndByteOrder) {
  const std::tuple<std::string, std::string, double> samples[] = {{"<f2", "\x00\xbe"s, -1.5},
                                                                  {">f2", "\xbe\x00"s, -1.5},
                                                                  {">f4", "\xbf\xc0\0\0"s, -1.5},
                                                                  {">f8", "\xbf\xf8\0\0\0\0\0\0"s, -1.5},
                                                                  {"|i1", "\xfe", -2},
                                                                  {"|u1", "\xfe", 254},
                                                                  {">i2", "\xff\xfe", -2},
                                                                  {"<u4", "\xfe\xff\xff\xff", 4294967294.0},
                                                                  {">i8", "\0\0\0\0\0\0\x01\x02"s, 258},
                                                                  {"|b1", "\x01", 1}};
  char version = 0;
  for (const auto& [descr, bytes, value] : samples) {
    version = static_cast<char>(version % 3 + 1);
    EXPECT_EQ(all_of(opened(npy_of(descr, "", bytes, false, version))), Values{value}) << descr;
  }
}

TEST_F(ArrayFiles, FortranOrderAndTransposes) {
  EXPECT_EQ(all_of(opened(npy_of("<f4", "2, 3", counting(6), true))), (Values{0, 2, 4, 1, 3, 5}));
  EXPECT_EQ(all_of(opened(npy_of("<f4", "2, 3", counting(6), true), ".T")), (Values{0, 1, 2, 3, 4, 5}));
  const std::string cube = npy_of("<f4", "2, 2, 2", counting(8));
  EXPECT_EQ(all_of(opened(cube, ".T")), (Values{0, 4, 2, 6, 1, 5, 3, 7}));
  EXPECT_EQ(all_of(opened(cube, ".mT")), (Values{0, 2, 1, 3, 4, 6, 5, 7}));
}

TEST_F(ArrayFiles, EveryRangeOfFoldedRows) {
  const UserArray array = opened(npy_of("<f4", "2, 3, 4, 2", counting(48), true));
  ASSERT_EQ(array.shape_with_rank(2), (Axes{24, 2}));
  for (Index first = 0; first < 24; ++first) {
    Values expected;
    for (Index row = first; row < 24; ++row) {
      const Axes at = coordinates_at({2, 3, 4}, row);
      expected.push_back(static_cast<double>(at[0] + 2 * at[1] + 6 * at[2] + 24));
      ASSERT_EQ(block_of(array, {first, 1}, {row - first + 1, 1}), expected) << first << " to " << row;
    }
  }
  EXPECT_THROW(block_of(array, {20, 0}, {5, 1}), InputError);
}

TEST_F(ArrayFiles, AColumnOfManyTilesAndAChangeInTheLast) {
  constexpr Index kRows = 100'000;
  std::string content = npy_of("<f4", "100000, 3", counting(3 * kRows));
  const UserArray array = opened(content);
  Values expected;
  for (Index row = 5; row < kRows; ++row) expected.push_back(static_cast<double>(3 * row + 2));
  EXPECT_TRUE(block_of(array, {0, 5, 2}, {1, kRows - 5, 1}) == expected);
  const std::string before = array.hash();
  content.back() ^= 1;
  EXPECT_NE(UserArray({scratch.write("other", content).string()}, "x").hash(), before);
}

TEST_F(ArrayFiles, TheHashNeverChanges) {
  EXPECT_EQ(opened(npy_of("<f4", "2, 3", counting(6))).hash(), "610d8b5eeac79bb9");
}

TEST_F(ArrayFiles, WrittenNpyReadsBack) {
  std::vector<std::uint16_t> bf16{0x3fc0, 0xc000, 0x4040, 0x4080};
  const TensorView tensor{DType::bf16, lay_out({2, 2}, {.order = Order::col}),
                          reinterpret_cast<std::byte*>(bf16.data())};
  EXPECT_EQ(all_of(opened(npy_content(tensor))), (Values{1.5, 3, -2, 4}));
}

TEST_F(ArrayFiles, SafetensorsByNameOrByOperand) {
  const std::string content = safetensors_of(
      R"({"__metadata__": {"shape": "any"}, "X": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]},
          "x": {"dtype": "BF16", "shape": [1, 1], "data_offsets": [2, 4]},
          "w.T": {"dtype": "F8_E5M2", "shape": [], "data_offsets": [4, 5]}})",
      "\x3c\xfe\xc0\xbf\x3e");
  EXPECT_EQ(all_of(opened(content, "X")), (Values{1.5, -448}));
  EXPECT_EQ(all_of(opened(content)), Values{-1.5});
  EXPECT_EQ(all_of(opened(content, "w.T")), Values{1.5});
  expect_refusal(content, "y", "there is no array 'y'; it has 'X', 'w.T', 'x'");
  expect_refusal(content.substr(0, content.size() - 1), "w.T", "truncated");
  expect_refusal(safetensors_of(R"({"x": {}, "y": {"x": 1}, "x": {}})", ""), "y", "names an array twice");
}

TEST_F(ArrayFiles, BadFilesAreRefusedWithTheCause) {
  const auto entry = [](const std::string& fields) {
    return safetensors_of(R"({"x": {)" + fields + "}}", "1234");
  };
  const std::pair<std::string, std::string> files[] = {
      {"", "it is empty"},
      {"1,2,3\n", "not an .npy, safetensors or HDF5 file"},
      {"\x80\x04\x95", "pickle"},
      {"PK\x03\x04", ".npz"},
      {npy_of("|O", "1,", ""), "pickle"},
      {npy_of("<c8", "1,", "12345678"), "complex"},
      {npy_with_header("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}", "1234"),
       "structured"},
      {npy_of("<f4", "2, 3", counting(5)), "truncated"},
      {npy_of("<f4", "2, 3", "").substr(0, 30), "truncated"},
      {npy_of("<f4", "1000000000000, 7", ""), "truncated"},
      {npy_of("<f4", "4294967296, 4294967296", ""), "over the limit"},
      {npy_of("<f4", "-1,", ""), "expected a size"},
      {npy_of("<f4", "1,", "1234", false, 4), "version 4"},
      {entry(R"("dtype": "F32", "shape": [2], "data_offsets": [0, 4])"), "takes 8 bytes"},
      {entry(R"("dtype": "F32", "shape": [-1], "data_offsets": [0, 4])"), "not of counts"},
      {entry(R"("dtype": "C64", "shape": [1], "data_offsets": [0, 8])"), "complex"},
      {entry(R"("dtype": "F32")"), "lacks"},
      {bytes_of(std::vector{Index{1} << 50}) + "{}", "over the limit"}};
  for (const auto& [content, cause] : files) expect_refusal(content, "", cause);
}

#ifdef ULPFUZZ_WRITE_HDF5
TEST_F(ArrayFiles, Hdf5) {
  ASSERT_EQ(scratch.shell(shell_word(ULPFUZZ_WRITE_HDF5) + " sample.h5").status, 0);
  const std::string content = read_file(scratch.path() / "sample.h5", kLargestJsonFile);
  EXPECT_EQ(block_of(opened(content, "/Data"), {63, 2}, {2, 2}), (Values{506, 507, 514, 515}));
  EXPECT_EQ(block_of(opened(content, "Data.T"), {5, 298}, {2, 2}), (Values{2389, 2397, 2390, 2398}));
  const Values packed = all_of(opened(content, "/Data"));
  EXPECT_TRUE(packed == all_of(opened(content, "/group/shorts")));
  expect_refusal(content, "/group", "it has '/Data', '/complex', '/group/shorts', '/vast'");
  expect_refusal(content, "/complex", "complex");
  expect_refusal(content, "/vast", "cannot hold that");
  expect_refusal(content.substr(0, content.size() / 2), "/Data", "truncated");
}
#endif

}  // namespace
}  // namespace ulpfuzz::test
