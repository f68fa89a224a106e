# Not through their own CMake packages: SQLiteCpp's names a deprecated target, and XGBoost's asks for the
# development files of everything that it was built with.
find_library(TILEWRIGHT_SQLITECPP SQLiteCpp REQUIRED)
find_library(TILEWRIGHT_SQLITE sqlite3 REQUIRED)
find_library(TILEWRIGHT_XGBOOST xgboost REQUIRED)

tilewright_layer(autotune USES tilewright_accuracy
                 PRIVATE_USES ${TILEWRIGHT_SQLITECPP} ${TILEWRIGHT_SQLITE} ${TILEWRIGHT_XGBOOST})

file(GLOB shipped_files CONFIGURE_DEPENDS shipped/*.jsonl)
tilewright_embed(record_source.cpp shipped_records.inc ${shipped_files})
