# Finds the PyTorch of the interpreter that is installing the package. It sets torch_version,
# torch_platform (amd, nvidia or none) and the target torch::cpu, which needs no GPU's headers.
find_package(Python REQUIRED COMPONENTS Interpreter)

set(query "
import torch
platform = 'amd' if torch.version.hip else 'nvidia' if torch.version.cuda else 'none'
print(torch.__path__[0], torch.__version__, platform, int(torch.compiled_with_cxx11_abi()), sep=';')")
# pip isolates a build from the installed packages by environment variables, which -E ignores.
foreach(flag -B -E)
  execute_process(COMMAND ${Python_EXECUTABLE} ${flag} -c "${query}" RESULT_VARIABLE failed
    OUTPUT_VARIABLE facts ERROR_VARIABLE reason OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT failed)
    break()
  endif()
endforeach()
if(failed)
  message(FATAL_ERROR "libkernels is built against your own PyTorch, but ${Python_EXECUTABLE} "
    "cannot import it. Install PyTorch 2.11 or later, and then run:\n"
    "  pip install scikit-build-core\n"
    "  pip install --no-build-isolation .\n"
    "with a git URL in place of the dot, if you install from one.\n${reason}")
endif()

list(POP_FRONT facts torch_root torch_version torch_platform torch_cxx11_abi)
if(torch_version VERSION_LESS 2.11 OR NOT torch_cxx11_abi)
  message(FATAL_ERROR "libkernels needs PyTorch 2.11 or later, built with the C++11 ABI, but "
    "${torch_root} has ${torch_version}.")
endif()

add_library(torch::cpu INTERFACE IMPORTED)
target_include_directories(torch::cpu INTERFACE ${torch_root}/include)
target_link_libraries(torch::cpu INTERFACE ${torch_root}/lib/libtorch_cpu.so ${torch_root}/lib/libc10.so)
