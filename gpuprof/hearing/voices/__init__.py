"""Who speaks when: how many voices a recording holds, and the turns of each."""
