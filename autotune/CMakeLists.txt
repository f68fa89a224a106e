# Not through their own CMake packages: SQLiteCpp's names a deprecated target, and XGBoost's asks for the
# development files of everything that it was built with.
find_library(TILEWRIGHT_SQLITECPP SQLiteCpp REQUIRED)
find_library(TILEWRIGHT_SQLITE sqlite3 REQUIRED)
find_library(TILEWRIGHT_XGBOOST xgboost REQUIRED)

tilewright_layer(autotune USES tilewright_accuracy
                 PRIVATE_USES ${TILEWRIGHT_SQLITECPP} ${TILEWRIGHT_SQLITE} ${TILEWRIGHT_XGBOOST})

file(GLOB shipped_files CONFIGURE_DEPENDS shipped/*.jsonl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shipped_files})
set(shipped_lines "")
foreach(file IN LISTS shipped_files)
  file(READ ${file} lines)
  string(APPEND shipped_lines "${lines}\n")
endforeach()
file(CONFIGURE OUTPUT shipped_records.inc @ONLY
     CONTENT "constexpr const char* kShippedLines = R\"jsonl(@shipped_lines@)jsonl\";\n")
target_include_directories(tilewright_autotune PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
