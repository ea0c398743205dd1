cubby_embed(cubby_box openenv_documents ${CMAKE_CURRENT_LIST_DIR}/documents.json)
