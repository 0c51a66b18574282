warpwise_add_program(warpwise-demo SOURCES demo.cu ARCHITECTURES ${WARPWISE_ARCHITECTURES})
warpwise_add_program(warpwise-moe SOURCES moe/main.cu ARCHITECTURES 75-virtual 90)
