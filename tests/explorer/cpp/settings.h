constexpr int WIDTH = 256;
