// The compiler flags that a case or a finding holds may come from someone untrusted, and flags such as
// -wrapper, -fplugin and -ccbin make the compiler run any program. Only those that are known not to are taken
// on trust.
#pragma once

#include <string>
#include <vector>

namespace ulpfuzz {

// Appends `given` to `stored`, leaving out the flags that were given only to confirm an untrusted stored one.
std::vector<std::string> with_given_flags(const std::vector<std::string>& stored,
                                          const std::vector<std::string>& given);

// Throws InputError if `flags` has an untrusted flag that is not among those `given` on the command line.
void refuse_untrusted_flags(const std::vector<std::string>& flags, const std::vector<std::string>& given);

}  // namespace ulpfuzz
