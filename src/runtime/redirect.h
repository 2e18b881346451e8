#pragma once

#include <string_view>

namespace keel {

// Makes one loaded library's calls of a function that it imports go to `replacement`, as if that had been preloaded.
// `library` is a file's name without its folder. Throws if the library is not loaded or does not import the symbol.
void redirect_calls(std::string_view library, std::string_view symbol, void* replacement);

}  // namespace keel
