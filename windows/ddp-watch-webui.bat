@echo off
rem Starts a web UI under ddp-watch. Copy this file beside the UI's own .bat and double-click it, or drop that .bat on it.
setlocal
set "WEBUI_FILE=%~f1"
if "%~1"=="" for %%F in (go-webui.bat go-web.bat webui-user.bat webui.bat gui.bat) do call :consider "%~dp0%%F"
if not exist "%WEBUI_FILE%" goto no_ui
for %%F in ("%WEBUI_FILE%") do cd /d "%%~dpF"

set "WEBUI_WATCHER=ddp-watch"
call :answers && goto found
set "WEBUI_WATCHER=py -m ddp_watch"
call :answers && goto found
set "WEBUI_WATCHER=python -m ddp_watch"
call :answers && goto found
echo ddp-watch is not installed, or not on PATH. In its folder, run: py -m pip install .
goto failed

:found
if not exist runtime\python.exe goto watch
if exist runtime\Lib\site-packages\ddp_watch_hook.pth goto watch
echo This UI has a Python of its own. To see and fix its training, ddp-watch needs one small file in there:
echo   runtime\Lib\site-packages\ddp_watch_hook.pth, which does nothing outside ddp-watch.
set "WEBUI_ANSWER=n"
set /p "WEBUI_ANSWER=Add it? [y/N] "
if /i "%WEBUI_ANSWER:~0,1%"=="y" call %WEBUI_WATCHER% hook install --python runtime\python.exe

:watch
%WEBUI_WATCHER% -- "%WEBUI_FILE%"
set "WEBUI_CODE=%ERRORLEVEL%"
pause
exit /b %WEBUI_CODE%

:no_ui
echo No web UI was found. Copy this file beside the UI's own .bat, or drop that .bat on this one.
:failed
pause
exit /b 1

:consider
if not defined WEBUI_FILE if exist "%~1" set "WEBUI_FILE=%~1"
exit /b 0

:answers
%WEBUI_WATCHER% --help >nul 2>nul
exit /b %ERRORLEVEL%
