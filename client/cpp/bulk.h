#ifndef FARSHORE_CLIENT_CPP_BULK_H_
#define FARSHORE_CLIENT_CPP_BULK_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "client/cpp/connections.h"
#include "client/cpp/crew.h"

namespace farshore::client {

// The calls of a bulk copy whose batch has been sent. They run on `crew`, which
// the route and the memory must outlive.

void StartUpload(Crew& crew, Route& route, uint64_t bulk,
                 std::string_view data);
void StartDownload(Crew& crew, Route& route, uint64_t bulk,
                   std::span<char> into);

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_BULK_H_
