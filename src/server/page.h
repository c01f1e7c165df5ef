#pragma once

#include <string_view>

namespace paceline::server {

/// The text of page.html, which the build embeds.
std::string_view page_html();

}  // namespace paceline::server
