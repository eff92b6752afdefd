from ddp_watch.cli import main

main()
