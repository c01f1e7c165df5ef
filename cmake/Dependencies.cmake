# Finds every dependency before it fails, so that one message names all the packages to install.
find_package(Threads REQUIRED)
find_package(fmt QUIET)
find_package(nlohmann_json QUIET)
find_package(CLI11 QUIET)
find_package(Boost 1.81 QUIET CONFIG)
find_package(CURL 7.85 QUIET)
find_package(OpenSSL QUIET COMPONENTS Crypto)
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(pcre2 QUIET IMPORTED_TARGET libpcre2-8)
  pkg_check_modules(utf8proc QUIET IMPORTED_TARGET libutf8proc)
endif()

# The server needs Boost 1.81, and Debian 12's default is older.
cmake_host_system_information(RESULT codename QUERY DISTRIB_VERSION_CODENAME)
if(codename STREQUAL bookworm)
  set(boost_package libboost1.81-dev)
else()
  set(boost_package libboost-dev)
endif()

set(missing_from_apt "")
set(missing_from_brew "")
macro(paceline_need name apt_package brew_package)
  if(NOT ${name}_FOUND)
    string(APPEND missing_from_apt " ${apt_package}")
    string(APPEND missing_from_brew " ${brew_package}")
  endif()
endmacro()

paceline_need(fmt libfmt-dev fmt)
paceline_need(nlohmann_json nlohmann-json3-dev nlohmann-json)
paceline_need(CLI11 libcli11-dev cli11)
paceline_need(Boost ${boost_package} boost)
paceline_need(CURL libcurl4-openssl-dev curl)
paceline_need(OpenSSL libssl-dev openssl)
paceline_need(PkgConfig pkgconf pkgconf)
paceline_need(pcre2 libpcre2-dev pcre2)
paceline_need(utf8proc libutf8proc-dev utf8proc)

if(missing_from_apt)
  message(FATAL_ERROR "Paceline needs libraries that are missing or too old. On Debian or Ubuntu:\n"
                      "  sudo apt-get install${missing_from_apt}\n"
                      "On macOS:\n"
                      "  brew install${missing_from_brew}")
endif()
