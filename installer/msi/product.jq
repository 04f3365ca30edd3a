# From the lines of `axiowl list providers --json` to the product's WiX source.
# Each component has a file as its key path: with a registry key, Wine never reports the feature as installed.

def component($id; $value; $name; $data):
  "<Component Id='\($id)' Guid='*' Win64='yes'>
     <File Id='\($id).marker' Name='\($id)' Source='marker' KeyPath='yes'/>
     <RegistryValue Root='HKCU' Key='Software\\AxiOwl' Name='\($id)' Type='string' Value='1'/>
     \(if $value then "<RegistryValue Root='HKCU' Key='\($value)' Name='\($name)' Type='string' Value='\($data | @html)'/>" else "" end)
   </Component>";

# Every feature also names the program's component, so that ADDLOCAL of one feature installs the program.
def feature($id; $title; $description):
  "<Feature Id='\($id)' Level='2' Title='\($title | @html)' Description='\($description | @html)'>
     <ComponentRef Id='Program'/><ComponentRef Id='\($id)'/>
   </Feature>";

# One provider's failure must not roll back the others. The program logs it.
def action($name; $command):
  "<CustomAction Id='\($name)' FileKey='Exe' ExeCommand='\($command)' Execute='deferred' Impersonate='yes' Return='ignore'/>";

"<?xml version='1.0' encoding='utf-8'?>
<Wix xmlns='http://schemas.microsoft.com/wix/2006/wi'>
  <Product Id='\($product)' Name='AxiOwl' Version='\($version)' Manufacturer='The AxiOwl authors' Language='1033'
           UpgradeCode='6D1B7C52-3E0A-4F6B-9A41-A810C7E2D5B3'>
    <Package InstallerVersion='500' Compressed='yes' InstallScope='perUser'/>
    <MajorUpgrade DowngradeErrorMessage='A newer AxiOwl is installed. Remove it first.'/>
    <Media Id='1' Cabinet='axiowl.cab' EmbedCab='yes'/>
    <Property Id='DefaultUIFont' Value='Normal'/>
    <Property Id='ErrorDialog' Value='Error'/>
    <Directory Id='TARGETDIR' Name='SourceDir'><Directory Id='LocalAppDataFolder'><Directory Id='ROOTDIR' Name='AxiOwl'>
      <Directory Id='BINDIR' Name='bin'>
        <Component Id='Program' Guid='*' Win64='yes'>
          <File Id='Exe' Name='axiowl.exe' Source='axiowl.exe' KeyPath='yes'/>
          <File Id='Linux' Name='axiowl-linux-x86_64' Source='axiowl-linux-x86_64'/>
          <File Id='Manifest' Name='manifest.json' Source='manifest.json'/>
        </Component>
        <Directory Id='FEATURESDIR' Name='features'>
          \(map(component(.provider; null; null; null)) | join("\n"))
          \(component("serve"; "Software\\Microsoft\\Windows\\CurrentVersion\\Run"; "AxiOwl"; "\"[BINDIR]axiowl.exe\" serve --detach"))
        </Directory>
      </Directory>
    </Directory></Directory></Directory>
    <Feature Id='core' Level='1' Display='1' Title='AxiOwl' Description='The axiowl command, on your PATH.'><ComponentRef Id='Program'/></Feature>
    \(map(feature(.provider; .title; "Lets \(.title) chats send and receive messages.")) | join("\n"))
    \(feature("serve"; "Keep links up from logon"; "Starts axiowl serve when you log on."))
    \(map(action("Add_\(.provider)"; "install --provider \(.provider)"), action("Del_\(.provider)"; "uninstall --provider \(.provider)")) | join("\n"))
  </Product>
</Wix>"
