cubby_sources(backup_sources backup)
target_sources(cubby_tools PRIVATE ${backup_sources})
