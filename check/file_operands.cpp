#include "check/file_operands.hpp"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "check/moved_source.hpp"
#include "core/case_json.hpp"
#include "core/names.hpp"
#include "core/quantity.hpp"

namespace ulpfuzz {
namespace {

// An operand, with the element type and shape of the array in its file.
struct FileOffer {
  int operand;
  ElementType element;
  Axes shape;  // from the origin on
  bool has_origin;
  bool is_vector;
  std::string description;  // "a is x.npy, of shape [3, 4]"
};

bool has_nested_field(const Json& json, std::initializer_list<std::string_view> path) {
  const Json* place = &json;
  for (const std::string_view name : path)
    place = place != nullptr && place->is_object() ? find_field(*place, folded(name)) : nullptr;
  return place != nullptr;
}

FileOffer open_offer(const Op& op, int index, Operand& operand) {
  FileValues& file = *operand.file;
  const std::string typed_name = describe(file);
  const UserArray array = open_and_settle(file, operand.name);
  FileOffer offer{
      index,
      array.element(),
      shape_as_operand(op, index, array),
      file.origin.rank() > 0,
      array.shape().rank() == 1,
      fmt::format("{} is {}, of shape {}", operand.name, typed_name, describe_coordinates(array.shape()))};
  if (!offer.has_origin) file.origin = Axes::zeros(offer.shape.rank());
  if (!std::ranges::equal(file.origin, offer.shape, std::less_equal<>{})) {
    throw InputError(fmt::format("the origin {} is outside shape {}", describe_coordinates(file.origin),
                                 describe_coordinates(offer.shape)));
  }
  for (int axis = 0; axis < offer.shape.rank(); ++axis) offer.shape[axis] -= file.origin[axis];
  return offer;
}

// Tells the user how to mend a shape that does not fit.
std::string shape_advice(const FileOffer& offer, const Operand& operand, int axis) {
  if (offer.is_vector && axis == offer.shape.rank() - 2)
    return fmt::format("A vector is read as a row; for a column, save it with the shape [{}, 1]",
                       offer.shape[axis + 1]);
  if (offer.shape[axis] == 1)
    return fmt::format("To repeat {0} along that axis, give it the layout broadcast={1}", operand.name, axis);
  return std::string(kTransposeAdvice);
}

InputError dim_conflict(const Case& test_case, const std::string& dim, std::pair<const FileOffer*, int> one,
                        std::pair<const FileOffer*, int> other) {
  const auto claim = [&](const std::pair<const FileOffer*, int>& each) {
    return fmt::format("{}, so {} is {}", each.first->description, dim,
                       with_commas(each.first->shape[each.second]));
  };
  const auto [shorter, axis] = one.first->shape[one.second] == 1 ? one : other;
  return InputError(fmt::format("the shapes disagree: {}; but {}. {}", claim(one), claim(other),
                                shape_advice(*shorter, test_case.operands[shorter->operand], axis)));
}

// How many of the dim's places each element along the axis stands for: 2 if they are packed, and otherwise 1.
// It is 0 if the axis does not show the dim's size, as that of the heads of grouped keys does not.
Index places_in_an_element(const Op& op, Case test_case, const std::string& dim, int operand, int axis) {
  if (op.dim_on(operand, axis).name != dim && !op.schema().operands[operand].takes_any_dtype) return 0;
  test_case.dim(dim) = kLargestDim;
  const Index extent = op.axis_extent(test_case, operand, axis);
  if (is_packed(test_case.operands[operand].dtype) && extent == kLargestDim / 2) return 2;
  return extent == kLargestDim ? 1 : 0;
}

void take_dims_from_files(const Op& op, const Json& typed, const std::vector<FileOffer>& offers,
                          Case& test_case) {
  for (auto& [dim, extent] : test_case.dims) {
    if (has_nested_field(typed, {"dims", dim})) continue;
    std::optional<std::pair<const FileOffer*, int>> first;
    for (const FileOffer& offer : offers) {
      for (int axis = 0; axis < offer.shape.rank(); ++axis) {
        const Index places = places_in_an_element(op, test_case, dim, offer.operand, axis);
        if (places == 0 || test_case.operands[offer.operand].layout.broadcasts(axis)) continue;
        if (first && extent != offer.shape[axis] * places)
          throw dim_conflict(test_case, dim, *first, {&offer, axis});
        if (offer.shape[axis] > kLargestDim)
          throw InputError(fmt::format("{}, and {} is over the limit of 2^40", offer.description, dim));
        first = {&offer, axis};
        extent = offer.shape[axis] * places;
      }
    }
  }
}

// If the user typed a dim, the case may use only the leading part of an array. Otherwise it must use it all.
void require_room_in_files(const Op& op, const Json& typed, const std::vector<FileOffer>& offers,
                           const Case& test_case) {
  const auto is_typed = [&](const auto& dim) { return has_nested_field(typed, {"dims", dim.name}); };
  const bool has_typed_dims = std::ranges::any_of(test_case.dims, is_typed);
  for (const FileOffer& offer : offers) {
    const Operand& operand = test_case.operands[offer.operand];
    const Axes needed = unbroadcast_shape(op.geometry(test_case, offer.operand).shape, operand.layout);
    for (int axis = 0; axis < needed.rank(); ++axis) {
      const bool may_be_cut = has_typed_dims || offer.has_origin || operand.layout.broadcasts(axis);
      if (may_be_cut ? needed[axis] <= offer.shape[axis] : needed[axis] == offer.shape[axis]) continue;
      throw InputError(fmt::format("{}, but the case needs {} from {} on, since {} is {}. {}",
                                   offer.description, describe_coordinates(needed),
                                   describe_coordinates(operand.file->origin),
                                   op.dim_on(offer.operand, axis).name, with_commas(needed[axis]),
                                   shape_advice(offer, operand, axis)));
    }
  }
}

// Returns nothing if the file's integers must be cast to whichever dtype the target takes.
std::optional<DType> dtype_in_file(const Harness& harness, const FileOffer& offer) {
  const ElementType& element = offer.element;
  const Content content = harness.op().schema().operands[offer.operand].content;
  if (content == Content::labels) {
    const auto takes_them = [&](const Signature& each) { return each[offer.operand] == element.dtype(); };
    return std::ranges::any_of(harness.signatures(), takes_them) ? element.dtype() : std::nullopt;
  }
  if (element.family == ElementType::Family::floating) return element.format;
  for (const Signature& each : harness.signatures()) {
    const DType dtype = each[offer.operand];
    const bool is_signed = element.family == ElementType::Family::signed_integer;
    if (is_integer(dtype) && content != Content::mask && size_of(dtype) == element.bytes &&
        is_signed_integer(dtype) == is_signed)
      return dtype;
  }
  return content == Content::mask && element.bytes == 1 ? std::optional(DType::boolean) : std::nullopt;
}

// The other operands follow the first of the target's signatures that agrees with the files.
void take_dtypes_from_files(const Harness& harness, const Json& typed, const std::vector<FileOffer>& offers,
                            Case& test_case) {
  const Op& op = harness.op();
  std::map<int, DType> settled;
  for (int operand = 0; operand < op.operand_count(); ++operand) {
    if (has_nested_field(typed, {"operands", test_case.operands[operand].name, "dtype"}))
      settled[operand] = test_case.operands[operand].dtype;
  }
  const bool has_one_dtype = has_nested_field(typed, {"dtype"});
  if (has_one_dtype && text_from(*find_field(typed, "dtype")).find(',') != std::string::npos) return;
  for (const FileOffer& offer : offers) {
    const std::optional<DType> dtype = dtype_in_file(harness, offer);
    // One dtype for the whole case does not turn a boolean mask into numbers to add.
    if (dtype && (!has_one_dtype || dtype == DType::boolean)) settled.try_emplace(offer.operand, *dtype);
  }
  const auto main = std::ranges::find_if(settled, [&](const auto& each) {
    const OperandSpec& spec = op.schema().operands[each.first];
    return !is_integer(each.second) || (spec.takes_any_dtype && spec.content != Content::labels);
  });
  if (!has_one_dtype && main != settled.end()) {
    const auto agrees = [&](const Signature& signature) {
      return std::ranges::all_of(settled,
                                 [&](const auto& each) { return signature[each.first] == each.second; });
    };
    const Signature usual = harness.usual_signature(main->second);
    const std::vector<Signature>& offered = harness.signatures();
    const auto agreeing = std::ranges::find_if(offered, agrees);
    const bool is_usual =
        agreeing == offered.end() || (agrees(usual) && std::ranges::count(offered, usual) > 0);
    set_dtypes(test_case, is_usual ? usual : *agreeing);
  }
  for (const auto& [operand, dtype] : settled) test_case.operands[operand].dtype = dtype;
}

// Skips whatever is malformed, which `case_from_json` reports later.
std::vector<Json*> file_paths_in(Json* test_case) {
  const auto member = [](Json* object, std::string_view name) {
    return object != nullptr && object->is_object() ? const_cast<Json*>(find_field(*object, name)) : nullptr;
  };
  std::vector<Json*> paths;
  Json* operands = member(test_case, "operands");
  if (operands == nullptr || !operands->is_object()) return paths;
  for (Json& operand : *operands) {
    Json* path = member(member(&operand, "values"), "file");
    if (path != nullptr && path->is_string()) paths.push_back(path);
  }
  return paths;
}

}  // namespace

UserArray open_and_settle(FileValues& file, const std::string& operand) {
  UserArray array(file, operand);
  file.array = array.selector();
  file.path = std::filesystem::absolute(file.path).string();
  if (Json::parse(compact_text(file.path + file.array)) != file.path + file.array)
    throw InputError(describe(file) + ": a case cannot name it, since its name is not UTF-8");
  return array;
}

Axes shape_as_operand(const Op& op, int operand, const UserArray& array) {
  const std::vector<std::string>& axes = op.schema().operands[operand].axes;
  const auto rank = static_cast<int>(axes.size());
  const bool may_fold =
      rank > 0 && (op.dim_on(operand, 0).role == DimRole::row || axes[0] == "rows" || axes[0] == "batch");
  for (int axis = 0; axis < array.shape().rank() - rank && !may_fold; ++axis) {
    if (array.shape()[axis] == 1) continue;
    throw InputError(fmt::format("the array has shape {}, but the operand's axes are [{}]",
                                 describe_coordinates(array.shape()), fmt::join(axes, ", ")));
  }
  return array.shape_with_rank(rank);
}

void fit_case_to_files(const Harness& harness, const Json& typed, Case& test_case) {
  const Op& op = harness.op();
  std::vector<FileOffer> offers;
  for (int index = 0; index < op.operand_count(); ++index) {
    Operand& operand = test_case.operands[index];
    if (!operand.file) continue;
    within("operand " + operand.name, [&] {
      if (!is_read(op.access(test_case, index)))
        throw InputError("it is not read in this case, so it takes no values from a file");
      if (op.schema().operands[index].holds_offsets)
        throw InputError("give its values as a list, not in a file");
      offers.push_back(open_offer(op, index, operand));
    });
  }
  if (offers.empty()) return;
  take_dtypes_from_files(harness, typed, offers, test_case);
  take_dims_from_files(op, typed, offers, test_case);
  require_room_in_files(op, typed, offers, test_case);
}

void pin_files(Case& test_case) {
  for (Operand& operand : test_case.operands) {
    if (!operand.file) continue;
    within("operand " + operand.name, [&] {
      const UserArray array(*operand.file, operand.name);
      array.require_unchanged();
      if (operand.file->hash.empty()) operand.file->hash = array.hash();
    });
  }
}

Json with_files_in(const std::filesystem::path& folder, Json typed) {
  for (Json* path : file_paths_in(&typed)) *path = (folder / text_from(*path)).string();
  return typed;
}

Json with_files_relative_to(const std::filesystem::path& folder, Json saved) {
  for (Json* path : file_paths_in(saved.contains("case") ? &saved["case"] : &saved)) {
    const std::filesystem::path file = text_from(*path);
    if (std::error_code missing; std::filesystem::equivalent(file.parent_path(), folder, missing))
      *path = file.filename().string();
  }
  if (std::error_code error; saved.contains("case") && saved["case"].contains("source"))
    saved[kSavedIn] = std::filesystem::weakly_canonical(std::filesystem::absolute(folder), error).string();
  return saved;
}

}  // namespace ulpfuzz
