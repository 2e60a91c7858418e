set(json nlohmann_json::nlohmann_json)

# The inference library. It has no HDF5, MPI or training code, and no global log or signal handler.
limn_library(core FOLDERS src/core LINKS PkgConfig::xxhash Threads::Threads ${CMAKE_DL_LIBS})
limn_library(backend FOLDERS src/backend USES core LINKS ${CMAKE_DL_LIBS})
limn_library(cpu FOLDERS src/backend/cpu kernels/cpu kernels/cpu/winograd kernels/math USES backend
             LINKS DNNL::dnnl limn_highway OpenMP::OpenMP_CXX)
target_include_directories(limn_cpu PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
# Without errno to set, square roots can be vectorised.
target_compile_options(limn_cpu PRIVATE -fno-math-errno -fno-trapping-math)
# Highway includes a source again for each instruction set, so such a source is a unit of its own.
set_target_properties(limn_cpu PROPERTIES UNITY_BUILD OFF)
set_source_files_properties(image/resample.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
limn_library(nn FOLDERS src/nn USES backend)
limn_library(decoding FOLDERS src/decoding USES nn)
limn_library(text FOLDERS src/text/tokenizers USES core
             LINKS PkgConfig::utf8proc PkgConfig::pcre2 PkgConfig::sentencepiece)
limn_library(metrics FOLDERS src/text/metrics USES text)
limn_library(image FOLDERS src/image USES core LINKS JPEG::JPEG PNG::PNG GIF::GIF PkgConfig::webp
             PkgConfig::pictures limn_highway ${CMAKE_DL_LIBS})
# Highway includes a source again for each instruction set, by the include path.
target_include_directories(limn_image PRIVATE image)
target_include_directories(limn_image SYSTEM PRIVATE ${heif_INCLUDE_DIRS})
limn_library(weights FOLDERS src/weights src/weights/hub src/weights/importers src/weights/exporters
             USES text LINKS CURL::libcurl OpenSSL::Crypto limn_protozero)
# A checkpoint's metadata is JSON, so whatever reads checkpoints needs its headers.
target_link_libraries(limn_weights PUBLIC ${json})
limn_library(models FOLDERS src/models src/models/language src/models/vision src/models/smolvlm
             src/models/translator src/models/line_reader USES decoding image weights)
# Each model's file keeps its private names to itself.
set_target_properties(limn_models PROPERTIES UNITY_BUILD OFF)
target_include_directories(limn_models PRIVATE models)
limn_library(layout FOLDERS src/layout USES image text LINKS PkgConfig::pugixml)
limn_library(runtime FOLDERS src/runtime USES models cpu metrics layout)

# liblimn.so is the same objects as one library, for other programs.
list(TRANSFORM limn_runtime_allowed REPLACE ".+" "$<TARGET_OBJECTS:limn_\\0>" OUTPUT_VARIABLE objects)
add_library(limn_shared SHARED ${objects})
target_link_libraries(limn_shared PRIVATE limn_runtime)
target_link_options(limn_shared PRIVATE LINKER:-z,defs)
target_compile_features(limn_shared INTERFACE cxx_std_20)
target_include_directories(limn_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(limn_shared PROPERTIES OUTPUT_NAME limn EXPORT_NAME limn
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)

# The rest of the program.
limn_library(process FOLDERS src/process USES core LINKS spdlog::spdlog)
limn_library(data FOLDERS src/data src/data/hdf5 src/data/prepare src/data/readers USES layout metrics process
             LINKS ${json} HDF5::HDF5 PkgConfig::lzf PkgConfig::utf8proc limn_iconv limn_csv ZLIB::ZLIB
                   Threads::Threads)
# What writes a prepared data set shares the private headers of what reads one.
target_include_directories(limn_data PRIVATE data)
limn_library(cluster FOLDERS src/cluster USES backend process LINKS Threads::Threads ${CMAKE_DL_LIBS})
limn_library(eval FOLDERS src/eval USES runtime data)
limn_library(train FOLDERS src/train src/train/tasks USES eval cluster)
target_include_directories(limn_train PRIVATE train)
limn_library(exports FOLDERS src/exports USES models)
limn_library(doctor FOLDERS src/doctor USES train LINKS ${json} ${CMAKE_DL_LIBS})
limn_library(bench FOLDERS src/bench USES train)
limn_library(report FOLDERS src/report USES data decoding weights
             LINKS ${json} OpenSSL::Crypto limn_protozero)
# The pages' style and script are built into the program.
file(READ report/assets/page.css style)
file(READ report/assets/gallery.js gallery_script)
file(READ report/assets/attention.js attention_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/assets/page.css
                                       report/assets/gallery.js report/assets/attention.js)
configure_file(report/assets/assets.cpp.in report_assets.cpp @ONLY)
target_sources(limn_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/report_assets.cpp)
target_include_directories(limn_report PRIVATE report)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(limn ${cli_sources})
limn_unity(limn)
target_link_libraries(limn PRIVATE limn_bench limn_doctor limn_exports limn_report
                                   CLI11::CLI11 fmt::fmt tomlplusplus::tomlplusplus ${json})
target_compile_definitions(limn PRIVATE LIMN_VERSION="${PROJECT_VERSION}")
set_target_properties(limn PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The archive and the bundle carry this in place of libjbig.
add_library(limn_no_jbig MODULE image/packaging/no_jbig.cpp)
target_link_libraries(limn_no_jbig PRIVATE limn_options)
set_target_properties(limn_no_jbig PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(limn limn_no_jbig limn_shared)
