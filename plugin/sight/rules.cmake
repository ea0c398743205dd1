foreach(name limits markup sheets prose opendocument pdf pictures signatures kinds pages main)
    cubby_embed(cubby_agent_parts reader_${name}_source ${CMAKE_CURRENT_LIST_DIR}/reader/${name}.py)
endforeach()
