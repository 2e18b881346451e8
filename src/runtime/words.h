#pragma once

namespace keel {

// What messages call things. Libraries match on a vendor's words, so a target replaces these at activation.
struct Words {
  const char* runtime = "Keel";  // It appears as in "Keel out of memory".
  const char* device = "Device";
};

inline constinit Words g_words;

}  // namespace keel
