warpwise_add_program(warpwise-demo SOURCES demo.cu ARCHITECTURES ${WARPWISE_ARCHITECTURES})
