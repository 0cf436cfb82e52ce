target_sources(rdmasio_objects PRIVATE
)
