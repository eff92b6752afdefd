PRAGMA application_id = 1145329480;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE "attempts" (
   "run_id" INTEGER REFERENCES "runs"("id"),
   "number" INTEGER,
   "command" TEXT,
   "exit_code" INTEGER,
   "cause" TEXT,
   "diagnosis" TEXT,
   "fixes" TEXT,
   "log" TEXT,
   PRIMARY KEY ("run_id", "number")
);
INSERT INTO "attempts" VALUES(1,1,'["python", "plain.py"]',1,'no-interface','{"cause": "no-interface", "confidence": "high", "signature": "gloo.interface-missing", "summary": "gloo was told to use the interface absent0, which does not exist here or has no address.", "evidence": [{"line": 16, "text": "RuntimeError: [enforce fail at /__w/pytorch/pytorch/third_party/gloo/gloo/transport/tcp/device.cc:84] ifa != nullptr. Unable to find address for: absent0"}], "advice": ["Let gloo choose, and remove any line of the script that sets this variable: `unset GLOO_SOCKET_IFNAME`", "To name an interface, take it from `ip -brief address` on each node; names differ between hosts. On one host, `lo` works."], "rank": 0, "host": null, "details": {"interface": "absent0", "exit": "1", "exception": "RuntimeError: [enforce fail at /__w/pytorch/pytorch/third_party/gloo/gloo/transport/tcp/device.cc:84] ifa != nullptr. Unable to find address for: absent0", "location": "/srv/job/plain.py:6"}, "consequences": [], "harmless": []}','[]','/srv/job/state/logs/20261225-113346-hrb3_sed/attempt-1.log');
INSERT INTO "attempts" VALUES(1,2,'["python", "plain.py"]',0,'none','null','[{"id": "interface:lo", "cause": "no-interface", "risk": "safe", "change": "interface lo (127.0.0.1), which passed a test connection"}]','/srv/job/state/logs/20261225-113346-hrb3_sed/attempt-2.log');
CREATE TABLE "fixes" (
   "id" INTEGER PRIMARY KEY,
   "host" TEXT,
   "folder" TEXT,
   "command" TEXT,
   "run_key" TEXT,
   "cause" TEXT,
   "change" TEXT,
   "verified" TEXT,
   "fix" TEXT
);
INSERT INTO "fixes" VALUES(1,'node0','/srv/job','["python", "plain.py"]','e131a66d91961806395131a0b52d6c238a18162b0e5bb360d221547d7b757bcd','no-interface','interface lo (127.0.0.1), which passed a test connection','2026-12-25T11:33:54+00:00','{"id": "interface:lo", "cause": "no-interface", "change": "interface lo (127.0.0.1), which passed a test connection", "env": {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}, "hook": {"env": {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}}, "edits": {}, "conditions": [["variable-is", "GLOO_SOCKET_IFNAME", "absent0"], ["interface-missing", "absent0"], ["interface-connects", "lo"]]}');
CREATE TABLE "runs" (
   "id" INTEGER PRIMARY KEY,
   "host" TEXT,
   "folder" TEXT,
   "command" TEXT,
   "started" TEXT,
   "seconds" REAL,
   "outcome" TEXT,
   "exit_code" INTEGER,
   "verification" TEXT,
   "device" TEXT
);
INSERT INTO "runs" VALUES(1,'node0','/srv/job','["python", "plain.py"]','2026-12-25T11:33:46+00:00',8.3,'recovered',0,'verified','cpu');
CREATE UNIQUE INDEX "idx_fixes_run_key_cause"
    ON "fixes" ("run_key", "cause");
COMMIT;
