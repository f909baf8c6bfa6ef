from torch_geometric_gcl.cli import main

if __name__ == '__main__':
    main()
