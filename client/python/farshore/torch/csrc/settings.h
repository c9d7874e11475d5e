#ifndef FARSHORE_TORCH_CSRC_SETTINGS_H_
#define FARSHORE_TORCH_CSRC_SETTINGS_H_

#include <c10/core/ScalarType.h>

#include <array>
#include <cstdint>

#include "csrc/wire.h"

namespace farshore::extension {

// The values of the global settings that v1::TorchSettings lists.
struct Settings {
  static Settings Current();
  // Writes the fields of a TorchSettings.
  void Write(Writer& out) const;
  bool operator==(const Settings&) const = default;

  std::array<int64_t, 18> values = {};
  // It also decides the dtype of results, such as that of `integers / 3`.
  c10::ScalarType default_dtype = c10::ScalarType::Undefined;
};

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_SETTINGS_H_
