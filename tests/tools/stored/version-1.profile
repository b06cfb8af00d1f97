weft-profile 1
machine My Cloud GPU-8
pcie 5

numa 0
  switch
    gpu 0000:10:1c.0
    nic 0000:10:1a.0 0000:10:1b.0
