#ifndef FARSHORE_CLIENT_CPP_BULK_H_
#define FARSHORE_CLIENT_CPP_BULK_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "client/cpp/connections.h"
#include "client/cpp/parallel_transfer.h"

namespace farshore::client {

// These start moving the data of a bulk copy whose batch has been sent. They
// run on `transfer`'s threads, so `route` and the memory must outlive it.

void StartUpload(ParallelTransfer& transfer, Route& route, uint64_t bulk,
                 std::string_view data);
void StartDownload(ParallelTransfer& transfer, Route& route, uint64_t bulk,
                   std::span<char> into);
// Finishes a download without reading it.
void StartDiscard(ParallelTransfer& transfer, Route& route, uint64_t bulk);

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_BULK_H_
