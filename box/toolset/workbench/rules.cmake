# The programs that the workbench runs inside a box travel in the `cubby` command.
cubby_embed(cubby_box shell_setup ${CMAKE_CURRENT_LIST_DIR}/shell.sh)
cubby_embed(cubby_box python_kernel ${CMAKE_CURRENT_LIST_DIR}/kernel.py)
cubby_embed(cubby_box python_editor ${CMAKE_CURRENT_LIST_DIR}/file_editor.py)
cubby_embed(cubby_box python_startup ${CMAKE_CURRENT_LIST_DIR}/sitecustomize.py)
cubby_embed(cubby_box python_plots ${CMAKE_CURRENT_LIST_DIR}/cubby_plots.py)
