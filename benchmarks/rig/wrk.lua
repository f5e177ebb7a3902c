-- Sends one request again and again, checks every answer, and ends only when none is under way:
-- left to itself, wrk would cut off the last requests, whose cost would then count without them.
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, nanoseconds; } moment; int clock_gettime(int, moment *);")
local moment, MONOTONIC, NEVER = ffi.new("moment"), 1, 1e9

local function now()
  ffi.C.clock_gettime(MONOTONIC, moment)
  return tonumber(moment.seconds) + tonumber(moment.nanoseconds) / 1e9
end

local before, after, distinct, connections, most, started, deadline
local landmarks, sent, answered = {}, 0, 0

function init(args)
  local text = io.open(args[1], "rb"):read("*a")
  before, after = text:match("^(.-)" .. ("#"):rep(16) .. "(.*)$")
  before = before or text
  for line in io.lines(args[2]) do landmarks[#landmarks + 1] = line end
  distinct, connections, most = tonumber(args[3]), tonumber(args[4]), tonumber(args[5])
  started = now()
  deadline = started + tonumber(args[6])
  math.randomseed(started)
end

function request()
  return after and before .. ("%016x"):format(math.random(distinct)) .. after or before
end

-- Milliseconds until a connection's next request. The first ones are spread, so that streams are not in step.
function delay()
  if sent >= most or now() > deadline then return NEVER end
  sent = sent + 1
  return sent <= connections and sent % 20 or 0
end

local function is_right(body)
  local at = 0
  for _, landmark in ipairs(landmarks) do
    at = body:find(landmark, at + 1, true)
    if not at then return false end
  end
  return true
end

function response(status, headers, body)
  if status ~= 200 or not is_right(body) then
    io.stderr:write(("A wrong answer, with status %d: %s\n"):format(status, body:sub(1, 2000)))
    os.exit(1)
  end
  answered = answered + 1
  if answered == sent and (sent >= most or now() > deadline) then
    print(("answered %d in %f"):format(answered, now() - started))
    os.exit(0)
  end
end
