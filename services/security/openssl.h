#ifndef FARSHORE_SERVICES_SECURITY_OPENSSL_H_
#define FARSHORE_SERVICES_SECURITY_OPENSSL_H_

#include <openssl/err.h>
#include <openssl/x509.h>

#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace farshore {

template <auto kFree>
struct FreeWith {
  void operator()(auto* object) const { kFree(object); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;
using OwnedBio = Owned<BIO, BIO_free>;
using OwnedKey = Owned<EVP_PKEY, EVP_PKEY_free>;
using OwnedCertificate = Owned<X509, X509_free>;

// `text` must outlive the result.
inline OwnedBio BioOver(std::string_view text) {
  return OwnedBio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

inline absl::Status OpenSslError(std::string_view doing) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return absl::InvalidArgumentError(
      absl::StrCat(doing, reason ? ": " : "", reason ? reason : ""));
}

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SECURITY_OPENSSL_H_
