#include "disk/digest.h"

#include <openssl/evp.h>

#include <algorithm>
#include <memory>

#include "support/error.h"
#include "support/mapped_file.h"

namespace paceline::disk {

Fields& Fields::add(std::string_view text) {
  bytes_ += fmt::format("{}:", text.size());
  bytes_ += text;
  return *this;
}

Fields& Fields::add_file(const std::filesystem::path& path) {
  const Checksum checksum = checksum_of(MappedFile(path).bytes(), {});
  return add(std::span(checksum));
}

Digest Fields::digest() const {
  Digest digest{};
  if (EVP_Digest(bytes_.data(), bytes_.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1)
    fail(ErrorKind::io, "OpenSSL cannot compute SHA-256");
  return digest;
}

// GMAC: AES-GCM with nothing to encrypt. Processors have instructions for it.
Checksum checksum_of(std::span<const std::byte> bytes, const Digest& key) {
  constexpr std::size_t kMostAtOnce = 1 << 30;
  constexpr std::array<unsigned char, 12> kNonce{};
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* const context = owner.get();
  bool works = context != nullptr && EVP_EncryptInit_ex(context, EVP_aes_256_gcm(), nullptr,
                                                        key.data(), kNonce.data()) == 1;
  int length = 0;
  for (std::size_t at = 0; works && at < bytes.size(); at += kMostAtOnce) {
    works = EVP_EncryptUpdate(context, nullptr, &length,
                              reinterpret_cast<const unsigned char*>(&bytes[at]),
                              static_cast<int>(std::min(kMostAtOnce, bytes.size() - at))) == 1;
  }
  Checksum checksum{};
  if (!works || EVP_EncryptFinal_ex(context, checksum.data(), &length) != 1 ||
      EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, checksum.size(), checksum.data()) != 1) {
    fail(ErrorKind::io, "OpenSSL cannot compute GMAC");
  }
  return checksum;
}

}  // namespace paceline::disk
