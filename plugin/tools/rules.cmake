cubby_embed(cubby_agent_parts offers_json ${CMAKE_CURRENT_LIST_DIR}/offers.json)
