#include "net/tls.h"

#include <netdb.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>

namespace hone {
namespace {

template <typename T, typename Free>
std::unique_ptr<T, Free> Own(T* pointer, Free free) {
  return {pointer, free};
}

template <typename Write>
std::string ToPem(Write write) {
  const auto memory = Own(BIO_new(BIO_s_mem()), BIO_free);
  const int written = write(memory.get());
  HONE_CHECK(written == 1);
  char* text = nullptr;
  const auto length = static_cast<size_t>(BIO_get_mem_data(memory.get(), &text));
  return {text, length};
}

Status TimedOut(const std::string& address) {
  return Failure(
      "timed out: no answer from {}; check that the host is up, and any firewall or port forward",
      address);
}

StatusOr<Descriptor> Connect(const HostAndPort& address, int timeout_seconds) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first)) {
    return Failure("unknown host '{}': {}", address.host, gai_strerror(error));
  }
  const auto list = Own(first, freeaddrinfo);
  int error = 0;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    Descriptor link(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const timeval limit = {timeout_seconds, 0};
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
      setsockopt(link.get(), SOL_SOCKET, option, &limit, sizeof limit);
    if (link.valid() && connect(link.get(), each->ai_addr, each->ai_addrlen) == 0) return link;
    error = errno;
  }
  if (error == EINPROGRESS || error == ETIMEDOUT) return TimedOut(address.ToString());
  if (error != ECONNREFUSED)
    return Failure("cannot reach {}: {}", address.ToString(), ErrorText(error));
  return Failure(
      "connection refused: nothing listens at {}; start `hone serve`, or check its --listen",
      address.ToString());
}

}  // namespace

KeyPair MakeKeyPair() {
  const auto key = Own(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const auto certificate = Own(X509_new(), X509_free);
  HONE_CHECK(key != nullptr && certificate != nullptr);
  X509* x = certificate.get();
  X509_set_version(x, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(x), 1);
  ASN1_TIME_set_string_X509(X509_getm_notBefore(x), "19700101000000Z");
  ASN1_TIME_set_string_X509(X509_getm_notAfter(x), "99991231235959Z");
  X509_NAME_add_entry_by_txt(X509_get_subject_name(x), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(kServerName), -1, -1, 0);
  X509_set_issuer_name(x, X509_get_subject_name(x));
  X509_set_pubkey(x, key.get());
  const std::string names = fmt::format("DNS:{}", kServerName);
  X509_add_ext(x,
               Own(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, names.c_str()),
                   X509_EXTENSION_free)
                   .get(),
               -1);
  const int signature_bytes = X509_sign(x, key.get(), EVP_sha256());
  HONE_CHECK(signature_bytes > 0);
  return {ToPem([&](BIO* out) {
            return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          }),
          ToPem([&](BIO* out) { return PEM_write_bio_X509(out, x); })};
}

Status DiagnoseConnection(const proto::AccessFile& access, int timeout_seconds) {
  HONE_ASSIGN_OR_RETURN(const HostAndPort address, ParseAddress(access.address()));
  HONE_ASSIGN_OR_RETURN(const Descriptor link, Connect(address, timeout_seconds));
  const auto context = Own(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  const auto session = Own(SSL_new(context.get()), SSL_free);
  SSL_set_fd(session.get(), link.get());
  SSL_set_alpn_protos(session.get(), reinterpret_cast<const unsigned char*>("\2h2"), 3);
  if (const int result = SSL_connect(session.get()); result != 1) {
    const bool silent = SSL_get_error(session.get(), result) == SSL_ERROR_WANT_READ;
    ERR_clear_error();
    return silent ? TimedOut(access.address())
                  : Failure("{} accepts connections, but does not speak TLS; is it a hone server?",
                            access.address());
  }
  const auto pem = Own(BIO_new_mem_buf(access.certificate().c_str(), -1), BIO_free);
  const auto expected = Own(PEM_read_bio_X509(pem.get(), nullptr, nullptr, nullptr), X509_free);
  const X509* offered = SSL_get0_peer_certificate(session.get());
  if (expected != nullptr && offered != nullptr && X509_cmp(expected.get(), offered) == 0)
    return OkStatus();
  return absl::UnauthenticatedError(
      fmt::format("wrong certificate: {} is not the server that wrote this access file; check the "
                  "address, or ask for a new invitation",
                  access.address()));
}

}  // namespace hone
