# The flags for FARSHORE_SANITIZERS. With fuzzer-no-link among them, the compiler is Clang.

# The libraries are built without sanitizers, so their headers must not see one: it
# would change their containers' layout.
add_compile_options(-fsanitize=${FARSHORE_SANITIZERS} -fno-sanitize-recover=all -w -g1
  -U__SANITIZE_ADDRESS__ -U__SANITIZE_THREAD__ -U__has_feature)
add_link_options(-fsanitize=${FARSHORE_SANITIZERS})

if(FARSHORE_SANITIZERS MATCHES fuzzer)
  # Clang's own headers need __has_feature. GCC built the libraries, and names some
  # templates as Clang 17 did. The assertions catch an index that is out of its span but
  # inside the allocation.
  add_compile_options("-D__has_feature(x)=0" -fclang-abi-compat=17 -D_GLIBCXX_ASSERTIONS -O1)
else()
  # With GCC's null checks Abseil does not compile, and a null access faults anyway.
  add_compile_options(-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute -O0)
endif()

if(FARSHORE_SANITIZERS MATCHES thread)
  # Unlike the libraries, std::shared_ptr has to know.
  add_compile_definitions(_GLIBCXX_TSAN=1)
endif()

if(FARSHORE_SANITIZERS MATCHES address)
  add_compile_definitions(FARSHORE_ASAN)
endif()
