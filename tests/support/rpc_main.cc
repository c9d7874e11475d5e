#include <cstdlib>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "gmock/gmock.h"
#include "services/rpc.h"

int main(int argc, char** argv) {
  // They are for the user's own cluster.
  for (const char* name :
       {"FARSHORE_CA", "FARSHORE_TOKEN", "FARSHORE_TOKEN_FILE"})
    unsetenv(name);
  absl::InitializeLog();
  farshore::ConfigureGrpc();
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
