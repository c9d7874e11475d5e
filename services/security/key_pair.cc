#include "services/security/key_pair.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <utility>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "common/os/file.h"
#include "protocol/errors.h"
#include "services/security/openssl.h"

namespace farshore {
namespace {

// Fails unless `pair` was read, and a handshake could use it.
absl::Status CheckKeyPair(const absl::StatusOr<KeyPair>& pair,
                          const Exposure& server) {
  ABSL_RETURN_IF_ERROR(pair.status());
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_server_method()));
  const Owned<SSL, SSL_free> trial(SSL_new(context.get()));
  if (!trial) return OpenSslError("cannot start TLS");
  return InContext(server.tls.native(), pair->Present(*trial));
}

}  // namespace

absl::StatusOr<KeyPair> KeyPair::Read(const Exposure& server) {
  KeyPair pair;
  ABSL_ASSIGN_OR_RETURN(pair.chain, ReadFile(server.certificate()));
  ABSL_ASSIGN_OR_RETURN(pair.key, ReadFile(server.key()));
  return pair;
}

absl::Status KeyPair::Present(SSL& connection) const {
  const OwnedBio source = BioOver(chain);
  const auto next = [&] {
    return OwnedCertificate(
        PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr));
  };
  const OwnedCertificate own = next();
  if (!own || SSL_use_certificate(&connection, own.get()) != 1) {
    return OpenSslError("cannot read tls.crt");
  }
  while (const OwnedCertificate issuer = next()) {
    if (SSL_add1_chain_cert(&connection, issuer.get()) != 1) break;
  }
  // PEM_R_NO_START_LINE means that no certificate is left.
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return OpenSslError("cannot read the chain in tls.crt");
  }
  ERR_clear_error();
  const OwnedKey secret(PEM_read_bio_PrivateKey(BioOver(key).get(), nullptr,
                                                nullptr, std::string().data()));
  if (!secret || SSL_use_PrivateKey(&connection, secret.get()) != 1 ||
      SSL_check_private_key(&connection) != 1) {
    return OpenSslError("tls.key is not the key of tls.crt");
  }
  return absl::OkStatus();
}

absl::Status KeyPairWatcher::Start(Exposure server,
                                   std::function<void(const KeyPair&)> use) {
  absl::StatusOr<KeyPair> last = KeyPair::Read(server);
  ABSL_RETURN_IF_ERROR(CheckKeyPair(last, server));
  use(*last);
  ticker_.Start(absl::Seconds(1),
                [server = std::move(server), use = std::move(use),
                 last = std::move(last)]() mutable {
                  absl::StatusOr<KeyPair> now = KeyPair::Read(server);
                  if (now == last) return;
                  last = std::move(now);
                  const absl::Status usable = CheckKeyPair(last, server);
                  if (usable.ok()) return use(*last);
                  ABSL_LOG(WARNING) << "the earlier certificate stays in use: "
                                    << usable.message();
                });
  return absl::OkStatus();
}

}  // namespace farshore
