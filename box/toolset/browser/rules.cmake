# The browser's driver runs inside a box, and travels in the `cubby` command.
foreach(module devtools downloads tabs actions page_view driver)
    cubby_embed(cubby_box browser_${module} ${CMAKE_CURRENT_LIST_DIR}/${module}.py)
endforeach()
