#ifndef FARSHORE_CLIENT_CLI_OUTPUT_H_
#define FARSHORE_CLIENT_CLI_OUTPUT_H_

#include <string>
#include <vector>

#include "client/cpp/options.h"
#include "farshore/v1/device.pb.h"
#include "google/protobuf/message.h"

namespace farshore::cli {

// Prints rows in aligned columns. The first row has the headings.
void PrintTable(const std::vector<std::vector<std::string>>& rows);

void PrintJson(const google::protobuf::Message& message);

void PrintDevices(const std::vector<v1::Device>& devices);

// Reports a transfer on standard error once it has taken a second: in one line
// on a terminal, else in a line every few seconds. A total of 0 is unknown.
client::Progress ProgressOf(std::string label);

}  // namespace farshore::cli

#endif  // FARSHORE_CLIENT_CLI_OUTPUT_H_
