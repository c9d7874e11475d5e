#include "client/cpp/blobs.h"

#include <algorithm>
#include <atomic>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "client/cpp/connections.h"
#include "client/cpp/crew.h"
#include "common/digest.h"
#include "common/manifest.h"
#include "common/polling.h"
#include "farshore/v1/blob_service.grpc.pb.h"

namespace farshore::client {

namespace {

using BlobStub = v1::BlobService::Stub;

absl::Status WithRetries(
    Crew& crew, const Connections& connections,
    absl::FunctionRef<absl::Status(grpc::ClientContext&, Backoff&)> attempt) {
  for (Backoff backoff(connections.options().patience);;) {
    Crew::Call call(crew);
    absl::Status status = attempt(call, backoff);
    if (status.ok() || crew.stopped() || !backoff.WaitOut(status)) {
      return status;
    }
  }
}

absl::Status AskMissing(Crew& crew, Connections& connections,
                        const v1::FindMissingRequest& question,
                        v1::FindMissingResponse& answer) {
  return WithRetries(
      crew, connections, [&](grpc::ClientContext& context, Backoff&) {
        return FromGrpc(BlobStub(connections.scheduler().control())
                            .FindMissing(&context, question, &answer));
      });
}

// Each thread hashes a few chunks, asks which are missing and sends those, so
// the hashing, the network and the server's disk all work at once.
class ChunkUpload {
 public:
  ChunkUpload(Connections& connections, std::string_view data,
              Progress progress)
      : connections_(connections),
        data_(data),
        chunks_((data.size() + kChunkBytes - 1) / kChunkBytes),
        crew_(data.size(), std::move(progress)) {}

  absl::StatusOr<std::vector<Chunk>> Run() {
    constexpr size_t kMostThreads = 32;
    // Twice the cores, since a thread spends half its time waiting for the
    // server.
    const size_t threads =
        std::min({kMostThreads, 2 * static_cast<size_t>(UsableCores()),
                  (chunks_.size() + kGroup - 1) / kGroup});
    crew_.Start(threads, [this](size_t) -> absl::Status {
      for (size_t first = next_.fetch_add(kGroup); first < chunks_.size();
           first = next_.fetch_add(kGroup)) {
        ABSL_RETURN_IF_ERROR(
            SendGroup(first, std::min(first + kGroup, chunks_.size())));
      }
      return absl::OkStatus();
    });
    ABSL_RETURN_IF_ERROR(crew_.Finish());
    return chunks_;
  }

 private:
  static constexpr size_t kGroup = 4;

  std::string_view BytesOf(size_t chunk) const {
    return data_.substr(chunk * kChunkBytes, kChunkBytes);
  }

  // False if another chunk of this upload has the same bytes.
  bool Claim(const Digest& digest) {
    const absl::MutexLock lock(mu_);
    return claimed_.insert(digest).second;
  }

  absl::Status SendGroup(size_t first, size_t end) {
    v1::FindMissingRequest question;
    for (size_t i = first; i < end; ++i) {
      chunks_[i] = {Digest::Of(BytesOf(i)), BytesOf(i).size()};
      question.add_digests(chunks_[i].digest.Hex());
    }
    v1::FindMissingResponse answer;
    ABSL_RETURN_IF_ERROR(AskMissing(crew_, connections_, question, answer));
    for (size_t i = first; i < end; ++i) {
      if (std::ranges::count(answer.missing(), chunks_[i].digest.Hex()) > 0 &&
          Claim(chunks_[i].digest)) {
        ABSL_RETURN_IF_ERROR(Put(i));
      }
      crew_.Count(static_cast<int64_t>(chunks_[i].size));
    }
    return absl::OkStatus();
  }

  absl::Status Put(size_t chunk) {
    v1::PutRequest request;
    request.set_digest(chunks_[chunk].digest.Hex());
    request.set_data(crew_.Borrow(BytesOf(chunk)));
    return WithRetries(
        crew_, connections_, [&](grpc::ClientContext& context, Backoff&) {
          v1::PutResponse response;
          return FromGrpc(BlobStub(connections_.scheduler().NextLane())
                              .Put(&context, request, &response));
        });
  }

  Connections& connections_;
  const std::string_view data_;
  std::vector<Chunk> chunks_;
  std::atomic<size_t> next_ = 0;
  absl::Mutex mu_;
  absl::flat_hash_set<Digest> claimed_ ABSL_GUARDED_BY(mu_);
  Crew crew_;
};

// One call of BlobService.Write, with `piece` as its first message and `rest`
// as the data from that message's offset on.
absl::StatusOr<v1::WriteResponse> WriteFrom(Crew& crew, Endpoint& scheduler,
                                            grpc::ClientContext& context,
                                            v1::WriteRequest piece,
                                            std::string_view rest) {
  v1::WriteResponse response;
  const auto writer = BlobStub(scheduler.NextLane()).Write(&context, &response);
  const uint64_t start = piece.offset();
  do {
    piece.set_data(crew.Borrow(rest.substr(0, kPieceBytes)));
    if (!writer->Write(piece)) break;
    rest.remove_prefix(piece.data().size());
    piece.set_offset(piece.offset() + piece.data().size());
    crew.Count(static_cast<int64_t>(piece.data().size()));
  } while (!rest.empty());
  writer->WritesDone();
  crew.Count(-static_cast<int64_t>(piece.offset() - start));
  ABSL_RETURN_IF_ERROR(FromGrpc(writer->Finish()));
  return response;
}

}  // namespace

absl::StatusOr<v1::Content> Blobs::Upload(Bytes data, Progress progress) const {
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Chunk> chunks,
      ChunkUpload(*connections_, data.view(), std::move(progress)).Run());
  v1::Content content;
  if (chunks.size() <= 1) {
    content.set_digest((chunks.empty() ? Digest() : chunks[0].digest).Hex());
  } else {
    ABSL_ASSIGN_OR_RETURN(*content.mutable_manifest(),
                          UploadWhole(FormatManifest(chunks)));
  }
  return content;
}

absl::StatusOr<std::string> Blobs::UploadWhole(Bytes data,
                                               Progress progress) const {
  v1::WriteRequest first;
  first.set_digest(Digest::Of(data.view()).Hex());
  first.set_size(data.view().size());
  Crew crew(first.size(), std::move(progress));
  const auto advance_to = [&](uint64_t committed) {
    crew.Count(static_cast<int64_t>(committed - first.offset()));
    first.set_offset(committed);
  };
  const auto attempt = [&](grpc::ClientContext& context,
                           Backoff& backoff) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        v1::WriteResponse state,
        WriteFrom(crew, connections_->scheduler(), context, first, ""));
    if (state.committed() > first.offset()) backoff.Reset();
    advance_to(std::min(state.committed(), first.size()));
    if (state.complete()) return absl::OkStatus();
    Crew::Call sending(crew);
    const auto sent = WriteFrom(crew, connections_->scheduler(), sending, first,
                                data.view().substr(first.offset()));
    // The server may have given up what it kept, between the two calls.
    if (absl::IsFailedPrecondition(sent.status()) ||
        (sent.ok() && !sent->complete())) {
      return absl::UnavailableError("the server lost part of the blob");
    }
    if (sent.ok()) advance_to(first.size());
    return sent.status();
  };
  crew.Start(1,
             [&](size_t) { return WithRetries(crew, *connections_, attempt); });
  ABSL_RETURN_IF_ERROR(crew.Finish());
  return first.digest();
}

absl::Status Blobs::Download(
    const v1::Content& content,
    absl::FunctionRef<absl::Status(const absl::Cord&)> sink) const {
  if (!content.has_manifest()) return DownloadBlob(content.digest(), sink);
  std::string manifest;
  ABSL_RETURN_IF_ERROR(
      DownloadBlob(content.manifest(), [&](const absl::Cord& piece) {
        absl::AppendCordToString(piece, &manifest);
        return manifest.size() <= kMaxManifestBytes
                   ? absl::OkStatus()
                   : absl::InvalidArgumentError(
                         "the blob is too large to be a manifest");
      }));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Chunk> chunks,
                        ParseManifest(manifest));
  for (const Chunk& chunk : chunks) {
    ABSL_RETURN_IF_ERROR(DownloadBlob(chunk.digest.Hex(), sink));
  }
  return absl::OkStatus();
}

absl::Status Blobs::DownloadBlob(
    const std::string& digest,
    absl::FunctionRef<absl::Status(const absl::Cord&)> sink) const {
  v1::ReadRequest request;
  request.set_digest(digest);
  Hasher hasher;
  for (Backoff backoff(connections_->options().patience);;) {
    grpc::ClientContext context;
    const auto reader =
        BlobStub(connections_->scheduler().NextLane()).Read(&context, request);
    for (v1::ReadResponse piece; reader->Read(&piece); backoff.Reset()) {
      for (const std::string_view part : piece.data().Chunks()) {
        hasher.Update(part);
      }
      ABSL_RETURN_IF_ERROR(sink(piece.data()));
      request.set_offset(request.offset() + piece.data().size());
    }
    const absl::Status status = FromGrpc(reader->Finish());
    if (status.ok()) break;
    if (!backoff.WaitOut(status)) return status;
  }
  return hasher.Finish().Hex() == digest
             ? absl::OkStatus()
             : absl::DataLossError(
                   absl::StrCat("blob ", digest, " came back damaged"));
}

absl::StatusOr<std::vector<std::string>> Blobs::FindMissing(
    std::span<const std::string> digests) const {
  constexpr size_t kDigestsPerCall = 32768;
  std::vector<std::string> missing;
  while (!digests.empty()) {
    const std::span<const std::string> page =
        digests.first(std::min(digests.size(), kDigestsPerCall));
    digests = digests.subspan(page.size());
    v1::FindMissingRequest request;
    request.mutable_digests()->Add(page.begin(), page.end());
    v1::FindMissingResponse response;
    Crew crew(0, nullptr);
    ABSL_RETURN_IF_ERROR(AskMissing(crew, *connections_, request, response));
    missing.insert(missing.end(), response.missing().begin(),
                   response.missing().end());
  }
  return missing;
}

}  // namespace farshore::client
