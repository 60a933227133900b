#include "check/compile/module_build.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "check/compile/build_text.hpp"
#include "check/compile/compiler_flags.hpp"
#include "check/compile/source_copies.hpp"
#include "core/error.hpp"
#include "core/names.hpp"
#include "core/random.hpp"

namespace ulpfuzz {
namespace {

constexpr Index kLargestSourceFile = Index{64} << 20;
constexpr Index kLargestModule = Index{2} << 30;

// These files hold lists of words, each ended by a zero byte, as a path may hold any other byte.
constexpr const char* kInputList = "inputs";
constexpr const char* kCommandList = "command";

// Holds the hash of a user's module that looks for its libraries beside itself.
constexpr const char* kOriginMark = "uses-origin";

std::string list_text(const Words& words) {
  std::string text;
  for (const std::string& word : words) text += word + '\0';
  return text;
}

Words read_list(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file)) return {};
  const std::string text = read_file(file, kLargestSourceFile);
  Words words;
  for (std::size_t at = 0; at < text.size(); at += words.back().size() + 1)
    words.emplace_back(text.c_str() + at);
  return words;
}

std::string short_hash(std::uint64_t hash) { return fmt::format("{:012x}", hash >> 16); }

// The first half of an entry's name: a hash of these facts, and of ulpfuzz's own headers.
std::string cache_key(Words facts) {
  for (const std::filesystem::path& header : api_headers()) facts.push_back(short_hash(hash_of_file(header)));
  return short_hash(hash_text(list_text(facts)));
}

// The whole name adds a hash of the included files, which are known only once the compiler has listed them.
std::string name_by_inputs(const std::string& key, const std::vector<BuildInput>& inputs) {
  std::uint64_t hash = hash_text(key);
  for (const BuildInput& input : inputs) hash = hash_text(input.path.native(), mix(hash ^ input.hash));
  return key + "-" + short_hash(hash);
}

std::optional<CacheEntry> find_build(const std::filesystem::path& cache, const std::string& key) {
  for (const std::filesystem::path& folder : folder_entries(cache, key + "*")) {
    std::optional<CacheEntry> entry = CacheEntry::hold(folder);
    if (!entry || !std::filesystem::exists(folder / kBuiltModule)) continue;
    std::vector<BuildInput> inputs;
    for (const std::string& path : read_list(folder / kInputList))
      inputs.push_back({path, hash_of_file(path)});
    if (folder.filename() == name_by_inputs(key, inputs)) return entry;
  }
  return std::nullopt;
}

Words flags_for(const TargetSource& source, const std::string& text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") || text.find('\0') < 2)
    throw InputError("it is in UTF-16 or UTF-32, which compilers do not read; save it as UTF-8");
  Words flags =
      with_absolute_paths(flags_in_comments(text), std::filesystem::path(source.file).parent_path());
  std::ranges::copy(with_absolute_paths(source.flags, std::filesystem::current_path()),
                    std::back_inserter(flags));
  for (const std::string& flag : flags) {
    if (flag.find_first_of(std::string_view("\n\r\0", 3)) != std::string::npos)
      throw InputError(fmt::format("the flag {} is more than one line", quoted_text(flag)));
    if (has_flag({flag}, {"-o", "--output-file", "-c", "--compile", "-E", "-S", "-M", "-MM", "-MD", "-MMD",
                          "-MF", "-dc", "-ptx", "-cubin"}))
      throw InputError(
          fmt::format("leave out the flag {}: ulpfuzz chooses what the compiler makes", quoted_text(flag)));
  }
  return flags;
}

CacheEntry compile_file(const TargetSource& source, const std::filesystem::path& cache) {
  const std::string text = read_file(source.file, kLargestSourceFile);
  const Words flags = flags_for(source, text);
  const Toolchain toolchain(source.file, flags);
  const std::string key =
      cache_key({source.file, text, toolchain.identity(), list_text(toolchain.flags()), list_text(flags)});
  if (std::optional<CacheEntry> entry = find_build(cache, key)) return std::move(*entry);

  fmt::print(stderr, "Compiling {} with {}.\n", source.file, toolchain.name());
  CacheDraft draft(cache);
  const SourceCopies copies(source.file, text, toolchain, flags, draft.folder());
  Words arguments = copies.arguments();
  arguments.insert(arguments.end(), {"-o", kBuiltModule});
  const ProgramRun compilation = toolchain.run(arguments, draft.folder());
  if (!compilation.succeeded()) copies.refuse(compilation);
  if (!std::filesystem::exists(draft.folder() / kBuiltModule))
    throw InputError(fmt::format("with these flags {} makes no module", toolchain.name()));
  fmt::print(stderr, "{}", copies.with_original_names(compilation.err));

  Words command{toolchain.name()};
  for (const Words& more : {toolchain.flags(), arguments})
    command.insert(command.end(), more.begin(), more.end());
  write_file_atomically(draft.folder() / kCommandList, list_text(command));
  Words paths;
  for (const BuildInput& input : copies.inputs()) paths.push_back(input.path);
  write_file_atomically(draft.folder() / kInputList, list_text(paths));
  return draft.publish(name_by_inputs(key, copies.inputs()));
}

CacheEntry copy_module(const std::filesystem::path& file, const std::filesystem::path& cache) {
  const std::string content = read_file(file, kLargestModule);
  const std::string hash = short_hash(hash_text(content, 1));
  const std::string key = cache_key({file, hash});
  if (std::optional<CacheEntry> entry = find_build(cache, key)) return std::move(*entry);

  CacheDraft draft(cache);
  copy_api_headers(draft.folder());
  write_file_atomically(draft.folder() / kBuiltModule, content);
  if (content.find("$ORIGIN") != std::string::npos || content.find("${ORIGIN}") != std::string::npos)
    write_file_atomically(draft.folder() / kOriginMark, list_text({hash}));
  return draft.publish(name_by_inputs(key, {}));
}

}  // namespace

Words ModuleBuild::command() const { return read_list(folder() / kCommandList); }

std::filesystem::path ModuleBuild::module_for(const std::filesystem::path& file) const {
  const Words hash = read_list(folder() / kOriginMark);
  return !hash.empty() && hash.front() == short_hash(hash_of_file(file)) ? file : folder() / kBuiltModule;
}

ModuleBuild build_module(const TargetSource& source) {
  const std::filesystem::path cache = build_cache_folder();
  const bool is_module = folded(source.file).ends_with(".so");
  ModuleBuild build(is_module ? copy_module(source.file, cache) : compile_file(source, cache));
  trim_build_cache(cache);
  return build;
}

}  // namespace ulpfuzz
