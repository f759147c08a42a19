# Sets LANEFOLD_WEB_LIBRARIES to the files of the libraries that the web page imports from /ui/vendor/.

set(LANEFOLD_NODE_MODULES "" CACHE PATH "A folder that holds the JavaScript packages marked and dompurify")

set(node_modules ${LANEFOLD_NODE_MODULES} /usr/share/nodejs)
find_file(marked_module marked/lib/marked.esm.js PATHS ${node_modules} NO_DEFAULT_PATH NO_CACHE)
find_file(purify_module NAMES dompurify/dist/purify.es.mjs dompurify/dist/purify.es.js
          PATHS ${node_modules} NO_DEFAULT_PATH NO_CACHE)

set(LANEFOLD_WEB_LIBRARIES "")
if(NOT marked_module OR NOT purify_module)
  message(WARNING "marked and DOMPurify were not found, so the web page will show replies as plain text. For Markdown,\n"
                  "  apt install node-marked node-dompurify\n"
                  "or set LANEFOLD_NODE_MODULES to a node_modules folder that holds marked and dompurify.")
  return()
endif()

# The page needs names that stay the same from release to release.
set(LANEFOLD_WEB_LIBRARIES ${PROJECT_BINARY_DIR}/web-vendor/marked.js ${PROJECT_BINARY_DIR}/web-vendor/purify.js)
configure_file(${marked_module} ${PROJECT_BINARY_DIR}/web-vendor/marked.js COPYONLY)
configure_file(${purify_module} ${PROJECT_BINARY_DIR}/web-vendor/purify.js COPYONLY)
