# Writes the dumps of a made-up ring, in the format of docs/monitoring.md. Each rank receives from
# the one before it and sends to the next, on the rails eth0 and eth1, and was watched for 10 s.
#
# dir, ranks, per_host, shards, job, reason, events: where, and what job
# started, at: when it began, and when the dumps are written, in seconds
# late:    this rank hardly waits
# still:   for how many seconds nothing has moved; `late` then waits for nobody
# silent:  this rank answers no pings
# slow, down: eth1 on this rank's host; "all" for every host
# avoided: this rank has found its eth1 slow, so its peers see that path as down
# shunned: eth1 on this rank's host is nearly idle; `messages` is how many each rank sends a second
# nvlink:  a host's last rank only sends, as it gets its data inside the host
# lost:    a list such as "3:2 4:3", in which rank 3 loses rank 2, and a moment later 4 loses 3
# only, skip: lists of the ranks that write a dump, or that do not
function line(text) { gsub(/ +/, "\t", text); print text >file }
function us(seconds) { return sprintf("%.0f", seconds * 1e6) }
function host(rank) { return "node" int(rank / per_host) }
function who(rank) { return host(rank) " " (1000 + rank) " " rank }
function is(choice, rank) { return choice == "all" || (choice != "" && host(choice) == host(rank)) }
function has(list, rank) { return index(" " list " ", " " rank " ") }

function peer(rank, other, sends, time, share, moved,    awaited, unmoved, bytes, rail, bad, state, load, text) {
  awaited = !sends && share > 0.1 ? "data" : "-"
  unmoved = awaited == "data" ? still : 0
  bytes = sprintf("%.0f", moved * 1e8)
  text = "peer\t" who(other) "\t" job "\t\t0 " us(sends ? 0 : share * time) " " us(sends * 0.1 * moved)
  text = text " " us(share * time) " " awaited " " us(unmoved) " "
  text = text (sends ? bytes " 0 " moved * messages " 0" : "0 " bytes " 0 " moved * messages) " 0"
  line(text histogram " " shard)
  if (awaited == "data") {
    line("await d " host(other) " " (1000 + other) " receive " (other "" == silent ? still * 1000 : 0))
  }
  for (rail = 0; rail < 2; ++rail) {
    bad = rail && sends && (is(slow, rank) || is(slow, other))
    state = is(down, rank) || is(down, other) || is(avoided, other) ? "down" : "up"
    text = "path eth" rail " " rail " " (!rail ? "up" : is(avoided, rank) ? "slow" : state)
    load = sends * moved * (rail && (is(shunned, rank) || is(shunned, other)) ? 0.02 : 1)
    line(text " " sprintf("%.0f", load * (bad ? 5e6 : 5e7)) " " us(load * 0.3) " 0")
  }
}

# `time` is how long the job has run.
function report(rank, time,    share, moved, receives) {
  receives = !(nvlink && rank % per_host == per_host - 1)
  share = rank "" == late || !receives ? 0.05 : 0.7 + rank % 3 * 0.03
  moved = still ? 50 : time
  line("process " who(rank) " " job " " us(started) " " us(at - 100 + time))
  for (shard = 0; shard < shards; ++shard) {
    line("device d " us(time) " " us(share * time))
    line("totals 0 0 0 " moved * messages " " receives * moved * messages " 0" histogram)
    line("rail d eth0 tcp 0 0 0 0 0")
    line("rail d eth1 tcp 0 0 0 0 0")
    if (receives) peer(rank, (rank + ranks - 1 - (nvlink && rank % per_host) * per_host) % ranks, 0, time, share, moved)
    peer(rank, (rank + 1) % ranks, 1, time, 0, moved)
  }
}

BEGIN {
  histogram = " 0 0 0 0 0 0 0 0 0 0 0"
  losses = split(lost, loss, " ")
  for (rank = 0; rank < ranks; ++rank) {
    if (has(skip, rank) || (only != "" && !has(only, rank))) continue
    file = dir "/" job "-" at "-" rank ".dump"
    print "weft-dump 1" >file
    line("reason " reason)
    report(rank, 100)
    for (i = 0; i < events; ++i) {
      line("event " us(at - 90 + i / 4) " wait " who((rank + ranks - 1) % ranks) " 100000 data")
    }
    for (i = 1; i <= losses; ++i) {
      split(loss[i], pair, ":")
      if (pair[1] != rank) continue
      line("event " us(at - 1 + i / 10) " " (pair[2] == rank ? "abort " : "lost ") who(pair[2]) " 0 gone")
    }
    print "earlier" >file
    report(rank, 90)
    print "end" >file
    close(file)
  }
}
