find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
tilewright_layer(core USES fmt::fmt Threads::Threads)
