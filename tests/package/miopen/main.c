int run_client(void);

int main(void) { return run_client(); }
