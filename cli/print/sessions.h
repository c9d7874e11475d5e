#ifndef FARSHORE_CLI_PRINT_SESSIONS_H_
#define FARSHORE_CLI_PRINT_SESSIONS_H_

#include <string>

#include "farshore/v1/cluster_service.pb.h"

namespace farshore::cli {

// Such as "training runs on laptop": the token's note, and the client's host.
std::string DescribeOwner(const v1::Owner& owner);

// Prints a table, with the session that takes the most memory first.
void PrintSessions(v1::ListSessionsResponse listed);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_PRINT_SESSIONS_H_
