#include "minimize/repro/definitions.hpp"

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include "core/names.hpp"

namespace ulpfuzz {
namespace {

using Tokens = std::vector<std::string>;

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// The same length and lines, with spaces for comments and for what is in quotes.
std::string bare_code(std::string_view text) {
  std::string code(text);
  for (std::size_t at = 0; at < text.size();) {
    const auto past = [&](std::string_view close) {
      return std::min(text.find(close, at + 2), text.size() - close.size()) + close.size();
    };
    const char letter = text[at];
    std::size_t end = at + 1;
    if (text.substr(at, 2) == "//") {
      end = past("\n");
    } else if (text.substr(at, 2) == "/*") {
      end = past("*/");
    } else if (letter == '"' || (letter == '\'' && (at == 0 || !is_word_letter(text[at - 1])))) {
      while (end < text.size() && text[end] != letter) end += text[end] == '\\' ? 2 : 1;
      end = std::min(end + 1, text.size());
    } else {
      ++at;
      continue;
    }
    for (; at < end; ++at) code[at] = text[at] == '\n' ? '\n' : ' ';
  }
  return code;
}

// Words, and single marks.
Tokens tokens_of(std::string_view code) {
  Tokens tokens;
  for (std::size_t at = 0; at < code.size(); ++at) {
    if (std::isspace(static_cast<unsigned char>(code[at])) != 0) continue;
    if (at == 0 || !is_word_letter(code[at]) || !is_word_letter(code[at - 1])) tokens.emplace_back();
    tokens.back() += code[at];
  }
  return tokens;
}

// One declaration at namespace scope, with the comment above it; or a line that opens or closes a namespace.
struct Piece {
  enum class Role { declaration, opens, closes };
  Role role = Role::declaration;
  std::string text;
  std::string scope;  // the lines that opened the namespaces that it is in, or that it opens or closes
  Tokens tokens;
  Tokens names;  // what it defines; empty if it has to stay
  bool needed = false;
};

std::size_t past_brackets(const Tokens& tokens, std::size_t at, std::string_view open,
                          std::string_view close) {
  int depth = 0;
  do {
    depth += static_cast<int>(tokens[at] == open) - static_cast<int>(tokens[at] == close);
  } while (++at < tokens.size() && depth > 0);
  return at;
}

Tokens macro_names(const Piece& piece) {
  Tokens names;
  bool continued = false;
  for (const std::string& line : split(bare_code(piece.text), '\n')) {
    const Tokens words = tokens_of(line);
    if (!continued && (words.size() < 2 || words[0] != "#" || words[1] == "include")) return {};
    if (!continued && words[1] == "define" && words.size() > 2) names.push_back(words[2]);
    continued = line.ends_with('\\');
  }
  // Others may be there to configure a header.
  const bool is_ours = std::ranges::all_of(names, [&](const std::string& name) {
    return name.starts_with("ULPFUZZ_") || piece.text.find(name + "(") != std::string::npos;
  });
  return is_ours ? names : Tokens{};
}

Tokens defined_names(const Piece& piece) {
  const Tokens& tokens = piece.tokens;
  if (tokens.size() < 3) return {};
  if (tokens[0] == "#") return macro_names(piece);
  const std::size_t start = tokens[0] == "template" ? past_brackets(tokens, 1, "<", ">") : 0;
  const auto word = [&](std::size_t at) { return at < tokens.size() ? tokens[at] : std::string(); };
  const std::size_t type = start + (word(start) == "enum" ? 1 : 0);
  if (word(type) == "struct" || word(type) == "class") {
    const bool is_plain = word(type + 2) != "(" && tokens[tokens.size() - 2] == "}";
    return is_plain ? Tokens{word(type + 1)} : Tokens{};
  }
  if (word(start) == "using") return word(start + 2) == "=" ? Tokens{word(start + 1)} : Tokens{};

  Tokens constants;
  for (std::size_t at = start + 1; at < tokens.size(); ++at) {
    const std::string& before = tokens[at - 1];
    if (before == "operator") return {};
    if (tokens[at] == "=" && is_word_letter(before[0])) constants.push_back(before);
    if (tokens[at] != "(" || !constants.empty()) continue;
    if (before.starts_with("__") || before == "decltype") {
      at = past_brackets(tokens, at, "(", ")") - 1;
      continue;
    }
    const bool is_function =
        tokens.back() == "}" && at > start + 1 && is_word_letter(before[0]) && tokens[at - 2] != ":";
    return is_function ? Tokens{before} : Tokens{};
  }
  return word(start) == "constexpr" || word(start + 1) == "constexpr" ? constants : Tokens{};
}

std::vector<Piece> split_pieces(std::string_view text, std::set<std::string>& includes) {
  const std::string code = bare_code(text);
  std::vector<Piece> pieces;
  std::vector<std::string> scopes{""};
  Piece piece;
  int depth = 0;  // of brackets and of #if
  bool may_hoist = true;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    const std::string line(text.substr(at, end - at));
    const Tokens tokens = tokens_of(std::string_view(code).substr(at, end - at));
    const bool at_start = piece.tokens.empty();
    if (at_start && trimmed(line).empty() && piece.text.find("/*") == std::string::npos) {
      piece.text.clear();
    } else if (at_start && may_hoist && line.starts_with("#include <")) {
      includes.insert(line);
    } else if (at_start && !tokens.empty() && tokens[0] == "namespace" && tokens.back() == "{") {
      scopes.push_back(scopes.back() + line);
      pieces.push_back({.role = Piece::Role::opens, .text = line + "\n", .scope = scopes.back()});
    } else if (at_start && tokens == Tokens{"}"} && scopes.size() > 1) {
      pieces.push_back({.role = Piece::Role::closes, .text = line + "\n", .scope = scopes.back()});
      scopes.pop_back();
    } else {
      piece.text += line + "\n";
      piece.tokens.insert(piece.tokens.end(), tokens.begin(), tokens.end());
      if (tokens.empty()) continue;
      for (const std::string& token : tokens)
        depth +=
            static_cast<int>(token == "{" || token == "(") - static_cast<int>(token == "}" || token == ")");
      if (tokens[0] == "#" && tokens.size() > 1)
        depth += static_cast<int>(tokens[1].starts_with("if")) - static_cast<int>(tokens[1] == "endif");
      const bool is_directive = piece.tokens[0] == "#";
      if (depth > 0 || !(is_directive ? tokens.back() != "\\" : tokens.back() == ";" || tokens.back() == "}"))
        continue;
      piece.scope = scopes.back();
      piece.names = defined_names(piece);
      may_hoist = may_hoist && !(is_directive && piece.names.empty());
      pieces.push_back(std::exchange(piece, {}));
    }
  }
  if (!piece.tokens.empty()) pieces.push_back(piece);
  return pieces;
}

void mark_needed(std::vector<Piece>& pieces, const Tokens& used) {
  std::set<std::string> reached(used.begin(), used.end());
  for (bool grew = true; grew;) {
    grew = false;
    for (Piece& piece : pieces) {
      const auto is_reached = [&](const std::string& name) { return reached.contains(name); };
      if (piece.needed || (!piece.names.empty() && std::ranges::none_of(piece.names, is_reached))) continue;
      reached.insert(piece.tokens.begin(), piece.tokens.end());
      grew = piece.needed = true;
    }
  }
}

}  // namespace

Definitions needed_definitions(std::string_view text, std::string_view user) {
  Definitions result;
  if (text.find("R\"") != std::string_view::npos) return {.text = std::string(text)};
  std::vector<Piece> pieces = split_pieces(text, result.includes);
  mark_needed(pieces, tokens_of(bare_code(user)));

  std::vector<const Piece*> kept;
  std::set<std::string> seen;
  for (const Piece& piece : pieces) {
    if (piece.role == Piece::Role::declaration) {
      const bool is_directive = piece.tokens[0] == "#" && piece.names.empty();
      if (piece.needed && (is_directive || seen.insert(piece.scope + piece.text).second))
        kept.push_back(&piece);
      continue;
    }
    // A namespace that is empty, or that is closed only to be opened again.
    if (!kept.empty() && kept.back()->role != Piece::Role::declaration && kept.back()->role != piece.role &&
        kept.back()->scope == piece.scope) {
      kept.pop_back();
    } else {
      kept.push_back(&piece);
    }
  }
  const Piece* last = nullptr;
  for (const Piece* piece : kept) {
    const bool is_tight = last == nullptr || last->role == Piece::Role::opens ||
                          piece->role == Piece::Role::closes ||
                          std::ranges::count(last->text + piece->text, '\n') == 2;
    result.text += (is_tight ? "" : "\n") + piece->text;
    last = piece;
  }
  return result;
}

bool mentions(std::string_view code, std::string_view identifier) {
  return std::ranges::count(tokens_of(bare_code(code)), identifier) > 0;
}

}  // namespace ulpfuzz
