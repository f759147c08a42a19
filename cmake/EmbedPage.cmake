# A script that writes OUTPUT, the definition of page_files(), from the files PAGE under ROOT and the files LIBRARIES.

function(embed name path)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND entries "    PageFile{\"${name}\", \"${escaped}\"sv},\n")
  set(entries "${entries}" PARENT_SCOPE)
endfunction()

foreach(path IN LISTS PAGE)
  file(RELATIVE_PATH name ${ROOT} ${path})
  embed(${name} ${path})
endforeach()
foreach(path IN LISTS LIBRARIES)
  cmake_path(GET path FILENAME name)
  embed(vendor/${name} ${path})
endforeach()

file(WRITE ${OUTPUT} "#include \"server/page_files.h\"

namespace lanefold::server {

std::span<const PageFile> page_files() {
  using namespace std::string_view_literals;
  static constexpr PageFile kFiles[] = {
${entries}  };
  return kFiles;
}

}  // namespace lanefold::server
")
