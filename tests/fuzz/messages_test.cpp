// The messages between a supervisor and its worker.
#include <gmock/gmock.h>

#include "fuzz/job/messages.hpp"
#include "tests/support/cases.hpp"
#include "worker/worker_process.hpp"

namespace ulpfuzz::test {
namespace {

using testing::HasSubstr;

struct UnknownRequest {
  using Reply = UnknownRequest;
  Case test_case;
  double deadline;
};
ULPFUZZ_MESSAGE(UnknownRequest, test_case, deadline)

template <class Type>
Message as_received(const Type& message) {
  return {std::string(kMessageName<Type>), Json::parse(compact_text(FieldWriter::object_of(message)))};
}

TEST(Messages, KeepWhatPlainJsonWouldLose) {
  SearchRequest sent{};
  sent.seed = ~std::uint64_t{0};
  sent.giants.length = HUGE_VAL;
  sent.corpus = "caf\xe9";
  sent.given = {"one"};
  sent.advice.resting = {"cpu.sum"};
  sent.advice.needs = {{"group", 1, {{{"k", 7}}}}};
  const auto got = as_received(sent).as<SearchRequest>();
  EXPECT_EQ(got.seed, sent.seed);
  EXPECT_EQ(got.giants.length, HUGE_VAL);
  EXPECT_EQ(got.corpus, sent.corpus);
  EXPECT_EQ(got.given, sent.given);
  EXPECT_EQ(got.advice, sent.advice);
}

TEST(Messages, AreNotTakenForOthersWithTheSameFields) {
  EXPECT_THROW(as_received(GivenFileTaken{3}).as<SearchDone>(), EnvironmentError);
}

TEST(Messages, AWorkerRefusesAnUnknownRequest) {
  const Case test_case = parse_case(R"({"target": "cpu.sum"})");
  WorkerProcess worker({});
  EXPECT_EQ(worker.ask(CheckRequest{{test_case}, Effort::search, kDefaultDeadline}).value().outcome.status,
            Status::judged);
  EXPECT_THAT([&] { worker.ask(UnknownRequest{test_case, kDefaultDeadline}); },
              testing::ThrowsMessage<WorkerError>(HasSubstr("unknown request UnknownRequest")));
}

}  // namespace

}  // namespace ulpfuzz::test
