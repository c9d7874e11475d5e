#include "protocol/version.h"

namespace farshore {

std::string_view Version() { return FARSHORE_VERSION; }

}  // namespace farshore
