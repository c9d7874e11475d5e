#ifndef FARSHORE_COMMON_VERSION_H_
#define FARSHORE_COMMON_VERSION_H_

#include <string_view>

namespace farshore {

// This build's release number, such as "0.1.0".
std::string_view Version();

}  // namespace farshore

#endif  // FARSHORE_COMMON_VERSION_H_
