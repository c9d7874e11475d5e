#include "scheduler/placement/selector.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/names.h"
#include "common/text.h"

namespace farshore {

bool Matches(const v1::DeviceSelector& selector, const v1::Device& device) {
  const auto fits = [](std::string_view wanted, std::string_view actual) {
    return wanted.empty() || wanted == actual;
  };
  return (selector.api() == v1::API_UNSPECIFIED ||
          selector.api() == device.api()) &&
         fits(selector.id(), device.id()) &&
         fits(selector.worker(), device.worker()) &&
         fits(selector.architecture(), device.architecture()) &&
         (selector.pytorch().empty() || !device.pytorch().empty()) &&
         absl::StrContainsIgnoreCase(device.name(), selector.name()) &&
         std::ranges::all_of(selector.labels(), [&](const auto& label) {
           const auto it = device.labels().find(label.first);
           return it != device.labels().end() && it->second == label.second;
         });
}

bool HasPreferredPyTorch(const v1::DeviceSelector& selector,
                         const v1::Device& device) {
  // The first two of a version's numbers.
  using Release = std::pair<std::string_view, std::string_view>;
  return selector.pytorch().empty() ||
         Release(absl::StrSplit(selector.pytorch(), '.')) ==
             Release(absl::StrSplit(device.pytorch(), '.'));
}

std::string Describe(const v1::DeviceSelector& selector) {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view field, std::string_view value) {
    if (!value.empty()) {
      parts.push_back(absl::StrCat(field, ": ", Quoted(value)));
    }
  };
  if (selector.api() != v1::API_UNSPECIFIED) {
    parts.push_back(absl::StrCat("api: ", NameOf(selector.api())));
  }
  add("name", selector.name());
  add("architecture", selector.architecture());
  add("worker", selector.worker());
  add("id", selector.id());
  if (!selector.pytorch().empty()) parts.emplace_back("with PyTorch");
  for (const auto& [key, value] : selector.labels()) {
    add("label", absl::StrCat(key, "=", value));
  }
  return parts.empty() ? "any device" : absl::StrJoin(parts, ", ");
}

}  // namespace farshore
