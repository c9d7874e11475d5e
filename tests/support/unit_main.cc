#include <string>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/log/initialize.h"
#include "common/hash/digest.h"
#include "common/hash/random.h"
#include "gmock/gmock.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor_database.h"
#include "google/protobuf/message.h"

namespace {

void BuildDescriptors() {
  using google::protobuf::DescriptorPool;
  using google::protobuf::MessageFactory;
  std::vector<std::string> names;
  ABSL_CHECK(
      DescriptorPool::internal_generated_database()->FindAllFileNames(&names));
  for (const std::string& name : names) {
    const auto* file = DescriptorPool::generated_pool()->FindFileByName(name);
    if (file->message_type_count() == 0) continue;
    ABSL_CHECK(MessageFactory::generated_factory()
                   ->GetPrototype(file->message_type(0))
                   ->GetReflection());
  }
}

}  // namespace

int main(int argc, char** argv) {
  absl::InitializeLog();
  // Protobuf and OpenSSL fill tables on first use, with atomics that TSan
  // cannot see. So that use comes before there are threads.
  BuildDescriptors();
  farshore::Digest::Of("");
  farshore::RandomHex(1);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
