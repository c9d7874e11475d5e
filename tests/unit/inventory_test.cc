#include "worker/process/inventory.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

// Two NVIDIA cards, another vendor's and lavapipe through Vulkan, and those of
// the first two that CUDA's driver shows.
Inventory MachineWhereCudaShows(const std::vector<std::string>& uuids) {
  Inventory machine;
  for (int index = 0; const std::string& uuid : uuids) {
    machine.devices.push_back(
        {Parse<v1::Device>(absl::StrCat("api: API_CUDA uuid: '", uuid, "'")),
         index++});
  }
  for (int index = 0;
       const char* device : {"architecture: '10de:2330' uuid: 'aa11223344'",
                             "architecture: '10de:2330' uuid: 'aa99887766'",
                             "architecture: '1002:744c' uuid: 'bb'",
                             "architecture: 'cpu' uuid: 'cc' cpu: true"}) {
    machine.devices.push_back(
        {Parse<v1::Device>(absl::StrCat("api: API_VULKAN ", device)), index++});
  }
  return machine;
}

TEST(Inventory, CudaVisibleDevicesHidesTheSameCardsFromVulkan) {
  const struct {
    std::string_view visible;
    std::vector<std::string> cuda;
    // The indices that executors get.
    std::string_view vulkan;
  } cases[] = {
      {"", {}, "23"},
      {"-1", {}, "23"},
      // CUDA's order is not Vulkan's.
      {"0", {"aa99887766"}, "123"},
      {"1,0", {"aa11223344", "aa99887766"}, "0123"},
      {"GPU-aa11", {"aa11223344"}, "023"},
      // Without CUDA's driver.
      {"GPU-AA998877-6", {}, "123"},
      {"GPU-aa", {}, "23"},
      {"GPU-aa11,none,GPU-aa99", {}, "023"},
      {"0", {}, "23"},
      {"1, 0", {}, "0123"},
      {"0,7,1", {}, "23"},
  };
  for (const auto& [visible, cuda, vulkan] : cases) {
    Inventory machine = MachineWhereCudaShows(cuda);
    machine.KeepVisible(visible);
    std::vector<int> indices;
    for (const LocalDevice& device : machine.devices) {
      if (device.info.api() == v1::API_VULKAN) indices.push_back(device.index);
    }
    EXPECT_EQ(absl::StrJoin(indices, ""), vulkan) << visible;
    EXPECT_EQ(machine.devices.size(), cuda.size() + vulkan.size()) << visible;
  }
}

TEST(Inventory, AskingForAHiddenCardSaysWhatHidesIt) {
  Inventory machine = MachineWhereCudaShows({});
  machine.KeepVisible("");
  EXPECT_TRUE(Fails(machine.Select({"vulkan:0"}), kNotFound,
                    "hidden by CUDA_VISIBLE_DEVICES"));
}

}  // namespace

}  // namespace farshore
