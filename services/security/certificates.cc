#include "services/security/certificates.h"

#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <ctime>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/hash/random.h"
#include "common/os/file.h"
#include "common/text.h"
#include "rpc/credentials.h"
#include "services/security/openssl.h"

namespace farshore {
namespace {

namespace fs = std::filesystem;

using Extensions = std::vector<std::pair<int, std::string>>;

struct Identity {
  OwnedCertificate certificate;
  OwnedKey key;
};

template <typename Pointer>
absl::StatusOr<Pointer> ReadPem(const fs::path& file, auto read) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  const OwnedBio source = BioOver(text);
  // An empty password keeps OpenSSL from asking the terminal for one.
  Pointer object(read(source.get(), nullptr, nullptr, std::string().data()));
  if (!object) return OpenSslError("cannot read " + file.native());
  return object;
}

std::string ToPem(auto write) {
  const OwnedBio sink(BIO_new(BIO_s_mem()));
  write(sink.get());
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(sink.get(), &text);
  return {text, size};
}

absl::StatusOr<Identity> ReadIdentity(const fs::path& certificate,
                                      const fs::path& key) {
  Identity identity;
  ABSL_ASSIGN_OR_RETURN(
      identity.certificate,
      ReadPem<OwnedCertificate>(certificate, PEM_read_bio_X509));
  ABSL_ASSIGN_OR_RETURN(identity.key,
                        ReadPem<OwnedKey>(key, PEM_read_bio_PrivateKey));
  if (X509_check_private_key(identity.certificate.get(), identity.key.get()) !=
      1) {
    return OpenSslError(absl::StrCat(key.native(), " is not the key of ",
                                     certificate.native()));
  }
  return identity;
}

absl::StatusOr<OwnedKey> EnsureKey(const fs::path& file) {
  if (fs::exists(file)) return ReadPem<OwnedKey>(file, PEM_read_bio_PrivateKey);
  OwnedKey key(EVP_EC_gen("P-256"));
  if (!key) return OpenSslError("cannot make a key");
  ABSL_RETURN_IF_ERROR(WriteSecretFile(file, ToPem([&](BIO* sink) {
                                         PEM_write_bio_PrivateKey(
                                             sink, key.get(), nullptr, nullptr,
                                             0, nullptr, nullptr);
                                       })));
  return key;
}

// Returns a certificate as PEM. Without an `issuer`, it is self-signed.
absl::StatusOr<std::string> Certify(const std::string& name, EVP_PKEY* key,
                                    int days, const Extensions& extensions,
                                    const Identity* issuer) {
  // For machines whose clocks are behind.
  constexpr int kBackdatedSeconds = 3600;
  const OwnedCertificate owned(X509_new());
  X509* const made = owned.get();
  X509* const signer = issuer ? issuer->certificate.get() : made;
  const Owned<ASN1_INTEGER, ASN1_INTEGER_free> serial(
      s2i_ASN1_INTEGER(nullptr, ("0x1" + RandomHex(16)).c_str()));
  bool ok =
      X509_set_version(made, X509_VERSION_3) &&
      X509_set_serialNumber(made, serial.get()) &&
      X509_gmtime_adj(X509_getm_notBefore(made), -kBackdatedSeconds) &&
      X509_time_adj_ex(X509_getm_notAfter(made), days, 0, nullptr) &&
      X509_set_pubkey(made, key) &&
      X509_NAME_add_entry_by_txt(
          X509_get_subject_name(made), "CN", MBSTRING_ASC,
          reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) &&
      X509_set_issuer_name(made, X509_get_subject_name(signer));
  X509V3_CTX context{};
  X509V3_set_ctx(&context, signer, made, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    ok = ok && extension && X509_add_ext(made, extension.get(), -1);
  }
  if (!ok ||
      X509_sign(made, issuer ? issuer->key.get() : key, EVP_sha256()) <= 0) {
    return OpenSslError("cannot make a certificate");
  }
  return ToPem([&](BIO* sink) { PEM_write_bio_X509(sink, made); });
}

// A subject alternative name in OpenSSL's notation, such as "IP:10.0.0.1".
absl::StatusOr<std::string> AlternativeName(std::string_view host) {
  const std::string bare(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  if (Owned<ASN1_OCTET_STRING, ASN1_OCTET_STRING_free>(
          a2i_IPADDRESS(bare.c_str())))
    return "IP:" + bare;
  if (host.empty() || !std::ranges::all_of(host, [](char c) {
        return absl::ascii_isalnum(c) ||
               std::string_view("-._*").find(c) != std::string_view::npos;
      })) {
    return absl::InvalidArgumentError(absl::StrCat(
        Quoted(host),
        " is not a host's name or an IP address; leave out any port"));
  }
  return absl::StrCat("DNS:", host);
}

}  // namespace

absl::Status EnsureAuthority(const fs::path& folder) {
  constexpr int kDays = 3650;
  if (fs::exists(folder / "ca.crt")) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const OwnedKey key, EnsureKey(folder / "ca.key"));
  ABSL_ASSIGN_OR_RETURN(
      const std::string certificate,
      Certify("Farshore cluster " + RandomHex(4), key.get(), kDays,
              {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
               {NID_key_usage, "critical,keyCertSign,cRLSign"},
               {NID_subject_key_identifier, "hash"}},
              nullptr));
  return WriteFile(folder / "ca.crt", certificate);
}

absl::Status IssueCertificate(const fs::path& authority, const Exposure& server,
                              const std::vector<std::string>& hosts, int days) {
  std::string names = absl::StrCat("DNS:", kServerName);
  for (const std::string& host : hosts) {
    ABSL_ASSIGN_OR_RETURN(const std::string name, AlternativeName(host));
    absl::StrAppend(&names, ",", name);
  }
  ABSL_ASSIGN_OR_RETURN(
      const Identity issuer,
      ReadIdentity(authority / "ca.crt", authority / "ca.key"));
  ABSL_ASSIGN_OR_RETURN(const OwnedKey key, EnsureKey(server.key()));
  ABSL_ASSIGN_OR_RETURN(const std::string certificate,
                        Certify(kServerName, key.get(), days,
                                {{NID_basic_constraints, "critical,CA:FALSE"},
                                 {NID_key_usage, "critical,digitalSignature"},
                                 {NID_ext_key_usage, "serverAuth"},
                                 {NID_subject_key_identifier, "hash"},
                                 {NID_authority_key_identifier, "keyid"},
                                 {NID_subject_alt_name, names}},
                                &issuer));
  ABSL_ASSIGN_OR_RETURN(const std::string trusted,
                        ReadFile(authority / "ca.crt"));
  ABSL_RETURN_IF_ERROR(WriteFile(server.authorities(), trusted));
  return WriteFile(server.certificate(), certificate);
}

absl::StatusOr<std::vector<std::string>> CertifiedHosts(
    const Exposure& server) {
  std::vector<std::string> hosts;
  if (!fs::exists(server.certificate())) return hosts;
  ABSL_ASSIGN_OR_RETURN(
      const auto certificate,
      ReadPem<OwnedCertificate>(server.certificate(), PEM_read_bio_X509));
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(
          certificate.get(), NID_subject_alt_name, nullptr, nullptr)));
  auto* const texts = i2v_GENERAL_NAMES(nullptr, names.get(), nullptr);
  for (int i = 0; i < sk_CONF_VALUE_num(texts); ++i) {
    const std::string host = sk_CONF_VALUE_value(texts, i)->value;
    if (host != kServerName) hosts.push_back(host);
  }
  sk_CONF_VALUE_pop_free(texts, X509V3_conf_free);
  return hosts;
}

absl::StatusOr<absl::Time> CheckCertificate(const Exposure& server) {
  ABSL_ASSIGN_OR_RETURN(const Identity identity,
                        ReadIdentity(server.certificate(), server.key()));
  std::tm expiry{};
  if (ASN1_TIME_to_tm(X509_get0_notAfter(identity.certificate.get()),
                      &expiry) != 1) {
    return OpenSslError("cannot read " + server.certificate().native());
  }
  return absl::FromTM(expiry, absl::UTCTimeZone());
}

}  // namespace farshore
