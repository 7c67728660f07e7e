// Which functions of Python, Java and JavaScript are the same one, and what each is called.
//
// Their numbers mean nothing outside a recording, and their names repeat. Two are the same when they have one name in
// one file, unless a process has both. A file stays the same when its directory moves. A name that several share is
// followed by as much of the path as tells them apart, and then by the line: "save [shop/models.py]", "f [a.py:12]".
#pragma once

#include "profile/profile.h"

namespace prof {

// By profile and function; empty for one without a `source`. The same function has the same label in all of them.
// The profiles are taken to be of one program, so a file that each has only one of is the same wherever it lies.
std::vector<std::vector<std::string>> label_source_functions(std::span<const Profile* const> profiles);

// Makes the labels the functions' symbols, and has the frames of the same function refer to one id.
void settle_source_functions(Profile& profile);

// "save [models.py]" and the like, which name a function whether or not it has namesakes.
std::vector<std::string> source_spellings(const SourceName& source);

}  // namespace prof
